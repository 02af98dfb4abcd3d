/* Runs examples/model.mlir with no Python:
 *
 *   opc compile examples/model.mlir -o out
 *   cc examples/call_from_c.c -I out -L out -lmodel -Wl,-rpath,out -o call_from_c && ./call_from_c
 */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static void check(const char* error) {
  if (error) {
    fprintf(stderr, "%s\n", error);
    exit(1);
  }
}

int main(void) {
  model_model* model;
  check(model_create("out/model.weights.safetensors", &model));

  float x[] = {0.5f, -2.0f}, gain = 3.0f;
  int64_t x_shape[] = {2, 1}, gain_shape[] = {1}, y_shape[2], steps = 4;
  /* The last input is the parameter `base`. Without data it takes its default. */
  opc_tensor inputs[] = {{x, 2, x_shape}, {&gain, 1, gain_shape}, {&steps, 0, NULL}, {NULL, 0, NULL}};
  opc_tensor y = {NULL, 2, y_shape};

  check(model_infer(inputs, &y));
  float* values = y.data = malloc(y_shape[0] * y_shape[1] * sizeof(float));
  check(model_run(model, inputs, &y));
  for (int64_t k = 0; k < y_shape[0] * y_shape[1]; ++k) printf("%.6f%c", values[k], (k + 1) % y_shape[1] ? ' ' : '\n');

  free(values);
  model_destroy(model);
  return 0;
}
