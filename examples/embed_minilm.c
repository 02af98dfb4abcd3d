/* A sentence embedding from all-MiniLM-L6-v2, with no Python. The arguments are the sentence's token ids.
 *
 *   hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir .
 *   opc compile onnx/model.onnx --name minilm -o minilm
 *   cc examples/embed_minilm.c -I minilm -L minilm -lminilm -lm -Wl,-rpath,minilm -o embed
 *   ./embed 101 7592 2088 102
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "minilm.h"

enum { max_length = 512, width = 384 };

static void check(const char* error) {
  if (error) {
    fprintf(stderr, "%s\n", error);
    exit(1);
  }
}

int main(int argc, char** argv) {
  static int64_t ids[max_length], mask[max_length], segments[max_length];
  static float states[max_length * width], embedding[width];
  int64_t length = argc - 1, shape[] = {1, length}, states_shape[] = {1, length, width};
  check(length < 1 || length > max_length ? "give 1 to 512 token ids" : NULL);
  for (int k = 0; k < length; ++k) ids[k] = atoll(argv[k + 1]), mask[k] = 1;

  minilm_model* model;
  opc_tensor inputs[] = {{ids, 2, shape}, {mask, 2, shape}, {segments, 2, shape}}, output = {states, 3, states_shape};
  check(minilm_create("minilm/model.weights.safetensors", &model));
  check(minilm_run(model, inputs, &output));
  minilm_destroy(model);

  /* The mean over the tokens, scaled to length 1. */
  double squares = 0;
  for (int k = 0; k < length * width; ++k) embedding[k % width] += states[k];
  for (int k = 0; k < width; ++k) squares += embedding[k] * embedding[k];
  for (int k = 0; k < width; ++k) printf("%.6f\n", embedding[k] / sqrt(squares));
  return 0;
}
