// Serves a class that is built from the tensors and has `step(index, tensor)`, as a library with hidden state.
#include "adam_harness.h"

template <class Adam> int serve() {
    ah_harness harness = ah_init("float32");
    harness.abilities = AH_SET_LR;
    harness.create = [](void **self, const ah_tensor *x, size_t count) -> const char * {
        *self = new Adam(x, count);
        return nullptr;
    };
    harness.destroy = [](void *self) { delete static_cast<Adam *>(self); };
    harness.step_all = [](void *self, const ah_tensor *x, size_t count) -> const char * {
        for (size_t i = 0; i < count; i++)
            if (x[i].size) static_cast<Adam *>(self)->step(i, x[i]);
        return nullptr;
    };
    return ah_serve(&harness);
}
