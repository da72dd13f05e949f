"""An upstream design's script as a syntax tree: does it take the options that it will be given?

A check on the tree ignores comments, layout and line ends, and can say what it missed.
"""

import ast
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError


class Script:
    def __init__(self, path: Path, remedy: str) -> None:
        self._path, self._remedy = path, remedy
        try:
            self._tree = ast.parse(path.read_bytes())
        except FileNotFoundError:
            raise self._unexpected("there is no such file") from None
        except (SyntaxError, ValueError) as error:
            raise self._unexpected(f"it is not Python: {error}") from None

    def require_options(self, words: Iterable[str]) -> None:
        """Each word that is an option must be declared in full: argparse would accept a longer one."""
        declared = {
            argument.value
            for call in self._calls("add_argument")
            for argument in call.args
            if isinstance(argument, ast.Constant)
        }
        for word in words:
            if word.startswith("-") and word not in declared:
                raise self._unexpected(f"it has no option {word}")

    def require_call(self, name: str) -> None:
        if not self._calls(name):
            raise self._unexpected(f"it does not call {name}")

    def _calls(self, name: str) -> list[ast.Call]:
        return [
            node
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name
        ]

    def _unexpected(self, finding: str) -> InputError:
        return InputError(f"{self._path} is not the expected design: {finding}; {self._remedy}")
