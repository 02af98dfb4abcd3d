/* Continues a list of tokens with the folder that generate_text.py leaves:
 *
 *   cc examples/generate_text.c -I smollm2 -L smollm2 -lsmollm2 -Wl,-rpath,smollm2 -o generate
 *   ./generate smollm2/model.weights.safetensors 504 3575 282 4649 314
 */
#include <stdio.h>
#include <stdlib.h>

#include "smollm2.h"

enum { heads = 3, width = 64, new_tokens = 24, longest_prompt = 1024 };

static void check(const char* error) {
  if (!error) return;
  fprintf(stderr, "%s\n", error);
  exit(1);
}

int main(int count, char** words) {
  if (count < 3 || count - 2 > longest_prompt) check("usage: generate WEIGHTS TOKEN...");
  smollm2_model* model;
  smollm2_session* session;
  check(smollm2_create(words[1], &model));
  check(smollm2_session_create(model, &session));
  int64_t no_tokens[] = {1, heads, 0, width};
  const opc_tensor empty = {NULL, 4, no_tokens};
  for (int cache = 1; cache < smollm2_input_count; ++cache) check(smollm2_session_set(session, cache, &empty));

  int64_t ids[longest_prompt], ids_shape[] = {1, count - 2}, logits_shape[3];
  for (int k = 2; k < count; ++k) ids[k - 2] = atoll(words[k]);
  for (int step = 0; step < new_tokens; ++step) {
    const opc_tensor inputs[smollm2_input_count] = {{ids, 2, ids_shape}};
    opc_tensor outputs[smollm2_output_count] = {{NULL, 3, logits_shape}};
    check(smollm2_session_call(session, inputs, outputs));
    const float* logits = outputs[0].data;
    int64_t best = 0;
    for (int64_t token = 1; token < logits_shape[2]; ++token) best = logits[token] > logits[best] ? token : best;
    smollm2_release(outputs[0].data);
    printf("%lld ", (long long)best);
    ids[0] = best, ids_shape[1] = 1;
  }
  printf("\n");
  smollm2_session_destroy(session);
  smollm2_destroy(model);
  return 0;
}
