// llama-pass FILE tokens TEXT...  prints a line of llama.cpp's tokens for each text, and then those that end
// one. llama-pass FILE logits TOKEN... writes its logits in f32, with the context that the file asks for.
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { max_tokens = 4096 };

static void print_tokens(const struct llama_vocab* vocabulary, char** texts, int count) {
  for (int i = 0; i < count; ++i) {
    llama_token tokens[max_tokens];
    const int size =
        llama_tokenize(vocabulary, texts[i], (int)strlen(texts[i]), tokens, max_tokens, true, true);
    for (int j = 0; j < size; ++j) printf("%d ", tokens[j]);
    puts("");
  }
  for (llama_token token = 0; token < llama_vocab_n_tokens(vocabulary); ++token) {
    if (llama_vocab_is_eog(vocabulary, token)) printf("%d ", token);
  }
  puts("");
}

static int write_logits(struct llama_model* model, char** tokens, int count) {
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = 0;
  options.n_threads = options.n_threads_batch = 1;
  options.type_k = options.type_v = GGML_TYPE_F32;
  options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  struct llama_context* context = llama_init_from_model(model, options);
  struct llama_batch batch = llama_batch_init(count, 0, 1);
  batch.n_tokens = count;
  for (int i = 0; i < count; ++i) {
    batch.token[i] = atoi(tokens[i]);
    batch.pos[i] = i;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = 0;
    batch.logits[i] = 1;
  }
  if (context == NULL || llama_decode(context, batch) != 0) return 1;
  const size_t columns = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
  fwrite(llama_get_logits(context), sizeof(float), columns * (size_t)count, stdout);
  return 0;
}

int main(int argc, char** argv) {
  ggml_backend_load_all();
  struct llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (model == NULL) return 1;
  if (strcmp(argv[2], "logits") == 0) return write_logits(model, argv + 3, argc - 3);
  print_tokens(llama_model_get_vocab(model), argv + 3, argc - 3);
  return 0;
}
