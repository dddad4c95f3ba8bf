/* An AdamW kernel in float32, ready for the gate. Call your own in `step`. */
#include <math.h>

#include "adam_harness.h"

static const char *step(const ah_tensor *x) {
    float *params = (float *)x->params, *m = (float *)x->m, *v = (float *)x->v;
    const float *grads = (const float *)x->grads;
    /* 1 - beta and 1 - beta^t cancel, so they are formed in double. */
    const float beta1 = x->beta1, weight1 = 1 - x->beta1, correction1 = 1 - pow(x->beta1, (double)x->t);
    const float beta2 = x->beta2, weight2 = 1 - x->beta2, correction2 = 1 - pow(x->beta2, (double)x->t);
    const float lr = x->lr, eps = x->eps, decay = x->lr * x->weight_decay;
    for (size_t i = 0; i < x->size; i++) {
        const float g = grads[ah_offset(x, x->grad_strides, i)];
        float *p = &params[ah_offset(x, x->param_strides, i)];
        m[i] = beta1 * m[i] + weight1 * g;
        v[i] = beta2 * v[i] + weight2 * g * g;
        *p = *p - decay * *p - lr * (m[i] / correction1) / (sqrtf(v[i] / correction2) + eps);
    }
    return NULL; /* or a reason to refuse */
}

int main(void) {
    ah_harness harness = ah_init("float32");
    harness.step = step;
    harness.abilities = AH_STRIDES; /* without this, params[i] and grads[i] will do */
    return ah_serve(&harness);
}
