/* AdamW in float32. */
#include "adam.h"

#include <math.h>
#include <stdlib.h>

adam adam_new(size_t size, adam_settings settings) {
    adam optimizer = {settings, size, 0, calloc(size + 1, sizeof(float)), calloc(size + 1, sizeof(float))};
    if (!optimizer.m || !optimizer.v) abort();
    return optimizer;
}

void adam_step(adam *optimizer, const float *grads, float *params) {
    const adam_settings s = optimizer->settings;
    float *m = optimizer->m, *v = optimizer->v;
    optimizer->t += 1;
    /* 1 - beta and 1 - beta^t cancel, so they are formed in double. */
    const float beta1 = s.beta1, weight1 = 1 - s.beta1, correction1 = 1 - pow(s.beta1, optimizer->t);
    const float beta2 = s.beta2, weight2 = 1 - s.beta2, correction2 = 1 - pow(s.beta2, optimizer->t);
    const float lr = s.lr, eps = s.eps, decay = s.lr * s.weight_decay;
    for (size_t i = 0; i < optimizer->size; i++) {
        m[i] = beta1 * m[i] + weight1 * grads[i];
        v[i] = beta2 * v[i] + weight2 * grads[i] * grads[i];
        const float update = lr * (m[i] / correction1) / (sqrtf(v[i] / correction2) + eps);
        params[i] = params[i] - decay * params[i] - update;
    }
}

void adam_free(adam *optimizer) {
    free(optimizer->m);
    free(optimizer->v);
}
