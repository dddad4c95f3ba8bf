/* Speaks the exec: protocol (docs/protocol.md) for the optimizer in adam.c.
 *
 *     cc -O2 *.c -lm -o adam && pytest --impl=exec:./adam
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "adam.h"

#define NEED(condition) ((condition) ? (void)0 : (fputs("harness: failed: " #condition "\n", stderr), exit(1)))
#define EACH(tensor, slot) for (adam *tensor = slot->tensors; tensor < slot->tensors + slot->count; tensor++)

static struct slot { adam *tensors; size_t count, total; } slots[4];

static void receive(float *values, size_t count) { NEED(fread(values, sizeof(float), count, stdin) == count); }
static void send(const float *values, size_t count) { fwrite(values, sizeof(float), count, stdout); }

int main(void) {
    char request[16];
    int number;
    /* A line ends with getchar(): "\n" in a scanf format would eat payload bytes too. */
    while (scanf("%15s %d", request, &number) == 2) {
        struct slot *slot = &slots[number & 3];
        if (!strcmp(request, "hello")) {
            puts("adam 1 dtypes=float32 abilities=set_lr,state");
        } else if (!strcmp(request, "new")) {
            adam_settings s;
            size_t size;
            EACH(tensor, slot) adam_free(tensor);
            NEED(scanf("%*s %lf %lf %lf %lf %lf %zu", &s.lr, &s.beta1, &s.beta2, &s.eps, &s.weight_decay, &slot->count) == 6);
            NEED(slot->tensors = realloc(slot->tensors, slot->count * sizeof(adam)));
            slot->total = 0;
            EACH(tensor, slot) NEED(scanf("%zu", &size) == 1), *tensor = adam_new(size, s), slot->total += size;
            puts("ok 0");
        } else if (!strcmp(request, "step")) {
            double lr;
            long repeat;
            float *grads = malloc((2 * slot->total + 1) * sizeof(float));
            NEED(grads && scanf("%lf %ld", &lr, &repeat) == 2 && getchar() == '\n');
            receive(grads, 2 * slot->total);
            while (repeat--) {
                float *g = grads;
                EACH(tensor, slot) tensor->settings.lr = lr, adam_step(tensor, g, g + slot->total), g += tensor->size;
            }
            printf("ok %zu\n", 2 * slot->total * sizeof(float));
            send(grads, 2 * slot->total);
            free(grads);
        } else if (!strcmp(request, "get")) {
            printf("ok %zu\n", 8 + 2 * slot->total * sizeof(float));
            fwrite(&slot->tensors[0].t, 8, 1, stdout);
            EACH(tensor, slot) send(tensor->m, tensor->size);
            EACH(tensor, slot) send(tensor->v, tensor->size);
        } else {
            long long t;
            NEED(!strcmp(request, "set") && scanf("%lld", &t) == 1 && getchar() == '\n');
            EACH(tensor, slot) tensor->t = t, receive(tensor->m, tensor->size);
            EACH(tensor, slot) receive(tensor->v, tensor->size);
            puts("ok 0");
        }
        fflush(stdout);
    }
}
