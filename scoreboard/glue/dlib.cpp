// As in dlib's trainer, each layer has a solver of its own, which returns the step to add.
#include "library.h"

#include <dlib/dnn/solvers.h>

struct Layer {
    dlib::resizable_tensor params;
    const dlib::tensor &get_layer_params() const { return params; }
};

struct Adam {
    std::vector<dlib::adam> solvers;

    Adam(const ah_tensor *x, size_t count) : solvers(count, dlib::adam(x->weight_decay, x->beta1, x->beta2)) {}

    void step(size_t index, const ah_tensor &x) {
        Layer layer{dlib::resizable_tensor(x.size)};
        dlib::resizable_tensor grads(x.size);
        std::copy_n((float *)x.params, x.size, layer.params.host());
        std::copy_n((float *)x.grads, x.size, grads.host());
        const float *move = solvers[index](x.lr, layer, grads).host();
        for (size_t i = 0; i < x.size; i++) ((float *)x.params)[i] += move[i];
    }
};

int main() { return serve<Adam>(); }
