"""The job that fetches a model from the Hugging Face hub, into the cache that Transformers uses too."""

import signal
from collections.abc import Iterator
from typing import Any

from huggingface_hub import errors, snapshot_download
from huggingface_hub.utils.tqdm import tqdm


class LateBar(tqdm):
    """Shows nothing for a model that is in the cache."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"delay": 1, "leave": False})  # type: ignore[no-untyped-call]


def fetch_model(name: str, revision: str, patterns: list[str]) -> Iterator[str]:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or the download would outlive the program
    try:
        yield str(
            snapshot_download(name, revision=revision or None, allow_patterns=patterns, tqdm_class=LateBar)
        )
    except errors.GatedRepoError as error:
        raise ValueError(
            f"{name} is gated: accept its terms at https://huggingface.co/{name}, and log in with "
            "`hf auth login` or set HF_TOKEN"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise ValueError(f"{name} has no revision {revision}: check it, or leave it out") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ValueError(
            f"{name} is neither a folder nor a model on the Hugging Face hub: check the spelling, or for a "
            "private model log in with `hf auth login`"
        ) from error
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        raise ValueError(
            f"{name} is neither a folder nor in the cache, and the Hugging Face hub did not give it: check "
            f"the name, the network and HF_HUB_OFFLINE, or give its folder ({error.__cause__ or error})"
        ) from error
