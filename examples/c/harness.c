/* Gates adam.c, a library that keeps its own state. For a bare kernel, see `adam-conformance harness c`.
 *
 *     cc -O2 *.c -lm -o adam && pytest --impl=exec:./adam
 */
#include "../../conformance/adam_conformance/harnesses/c/adam_harness.h"
#include "adam.h"

typedef struct {
    size_t count;
    adam each[];
} list;

static const char *create(void **self, const ah_tensor *x, size_t count) {
    const adam_settings settings = {x->lr, x->beta1, x->beta2, x->eps, x->weight_decay};
    list *all = *self = malloc(sizeof(list) + count * sizeof(adam));
    if (!all) return "out of memory";
    all->count = count;
    for (size_t i = 0; i < count; i++) all->each[i] = adam_new(x[i].size, settings);
    return NULL;
}

static void destroy(void *self) {
    list *all = self;
    for (size_t i = 0; i < all->count; i++) adam_free(&all->each[i]);
    free(all);
}

static const char *step_all(void *self, const ah_tensor *x, size_t count) {
    adam *each = ((list *)self)->each;
    for (size_t i = 0; i < count; i++) {
        each[i].settings.lr = x[i].lr;
        adam_step(&each[i], x[i].grads, x[i].params);
    }
    return NULL;
}

static const char *get_state(void *self, const ah_tensor *x, size_t count, int64_t *t) {
    const adam *each = ((list *)self)->each;
    *t = each->t;
    for (size_t i = 0; i < count; i++) {
        memcpy(x[i].m, each[i].m, x[i].size * sizeof(float));
        memcpy(x[i].v, each[i].v, x[i].size * sizeof(float));
    }
    return NULL;
}

static const char *set_state(void *self, const ah_tensor *x, size_t count, int64_t t) {
    adam *each = ((list *)self)->each;
    for (size_t i = 0; i < count; i++) {
        each[i].t = t;
        memcpy(each[i].m, x[i].m, x[i].size * sizeof(float));
        memcpy(each[i].v, x[i].v, x[i].size * sizeof(float));
    }
    return NULL;
}

int main(void) {
    const ah_harness harness = {
        .dtypes = "float32", .abilities = AH_SET_LR,
        .create = create, .destroy = destroy, .step_all = step_all,
        .get_state = get_state, .set_state = set_state,
    };
    return ah_serve(&harness);
}
