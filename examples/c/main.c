/* Prints the bucket and the one-hot row of each age on its command line. */

#include <stdio.h>
#include <stdlib.h>

#include "encoder.h"

int main(int argc, char **argv) {
  int64_t count = argc - 1;
  float *ages = (float *)malloc(argc * sizeof *ages);
  if (!ages) return EXIT_FAILURE;
  for (int64_t i = 0; i < count; i++) ages[i] = strtof(argv[i + 1], NULL);

  encoder_int64_1d buckets;
  encoder_float32_2d hot;
  if (encoder_run(ages, count, &buckets, &hot) != LINFUSE_OK) {
    fprintf(stderr, "%s\n", encoder_error());
    free(ages);
    return EXIT_FAILURE;
  }

  for (int64_t i = 0; i < hot.shape[0]; i++) {
    printf("%g is in bucket %d:", ages[i], (int)buckets.data[i]);
    for (int64_t j = 0; j < hot.shape[1]; j++) printf(" %g", hot.data[i * hot.shape[1] + j]);
    printf("\n");
  }
  encoder_free(buckets.data);
  encoder_free(hot.data);
  free(ages);
  return EXIT_SUCCESS;
}
