// The update policy behind ens::Adam, on each tensor as a column.
#include "library.h"

#include <ensmallen.hpp>

struct Adam {
    ens::AdamUpdate settings;
    std::vector<ens::AdamUpdate::Policy<arma::fmat, arma::fmat>> policies;

    Adam(const ah_tensor *x, size_t count) : settings(x->eps, x->beta1, x->beta2) {
        for (size_t i = 0; i < count; i++) policies.emplace_back(settings, x[i].size, 1);
    }

    void step(size_t index, const ah_tensor &x) {
        arma::fmat params((float *)x.params, x.size, 1, false, true), grads((float *)x.grads, x.size, 1, false, true);
        policies[index].Update(params, x.lr, grads);
    }
};

int main() { return serve<Adam>(); }
