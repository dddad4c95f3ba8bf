// As in tiny-dnn's networks, one optimizer updates every tensor, and knows each by its address.
#include "library.h"

#include <tiny_dnn/optimizers/optimizer.h>

struct Adam {
    tiny_dnn::adam adam;
    std::vector<tiny_dnn::vec_t> params;

    Adam(const ah_tensor *x, size_t count) : params(count) {
        adam.b1 = adam.b1_t = x->beta1; // as its constructor does for the defaults
        adam.b2 = adam.b2_t = x->beta2;
    }

    void step(size_t index, const ah_tensor &x) {
        float *theta = (float *)x.params, *grads = (float *)x.grads;
        params[index].assign(theta, theta + x.size);
        adam.alpha = x.lr;
        adam.update(tiny_dnn::vec_t(grads, grads + x.size), params[index], false);
        std::copy_n(params[index].begin(), x.size, theta);
    }
};

int main() { return serve<Adam>(); }
