/* What harness.c needs of an optimizer. To gate your own, replace adam.c. */
#include <stddef.h>
#include <stdint.h>

typedef struct {
    double lr, beta1, beta2, eps, weight_decay;
} adam_settings;

/* The optimizer of one tensor. */
typedef struct {
    adam_settings settings;
    size_t size;
    int64_t t;
    float *m, *v;
} adam;

adam adam_new(size_t size, adam_settings settings);
void adam_step(adam *optimizer, const float *grads, float *params);
void adam_free(adam *optimizer);
