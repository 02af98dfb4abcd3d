/* Runs the classifier of docs/tutorial.md on two images. */
#include <stdio.h>

#include "digits.h"

int main(void) {
  static float images[2][1][28][28], scores[2][10];
  for (int row = 4; row < 24; ++row) images[1][0][row][14] = 1; /* A blank image, and a vertical stroke. */

  int64_t images_shape[] = {2, 1, 28, 28}, scores_shape[] = {2, 10};
  opc_tensor input = {images, 4, images_shape}, output = {scores, 2, scores_shape};

  digits_model* model;
  const char* error = digits_create("build/digits/model.weights.safetensors", &model);
  if (!error) error = digits_run(model, &input, &output);
  digits_destroy(model);
  if (error) return fprintf(stderr, "%s\n", error), 1;

  for (int k = 0; k < 2; ++k) printf("%.3f %.3f %.3f\n", scores[k][0], scores[k][1], scores[k][2]);
  return 0;
}
