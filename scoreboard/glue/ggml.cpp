// ggml's AdamW operator as a kernel. With the argument `strided`, θ and g may be views.
#include "adam_harness.h"

#include <cmath>
#include <ggml-cpu.h>
#include <ggml.h>
#include <vector>

static bool strided;

static ggml_tensor *wrap(ggml_context *context, const ah_tensor *x, void *data, const int64_t *strides) {
    int64_t sizes[GGML_MAX_DIMS] = {(int64_t)x->size, 1, 1, 1};
    if (strided)
        for (int axis = 0; axis < x->rank; axis++) sizes[axis] = x->shape[x->rank - 1 - axis];
    ggml_tensor *tensor = ggml_new_tensor(context, GGML_TYPE_F32, GGML_MAX_DIMS, sizes);
    tensor->data = data;
    if (strided && strides)
        for (int axis = 0; axis < x->rank; axis++)
            if (sizes[axis] > 1) tensor->nb[axis] = strides[x->rank - 1 - axis] * sizeof(float);
    return tensor;
}

static const char *step(const ah_tensor *x) {
    if (!x->size) return nullptr;
    alignas(64) static char memory[1 << 16];
    ggml_context *context = ggml_init({sizeof memory, memory, true});
    // The operator takes the bias corrections from its caller.
    float settings[] = {(float)x->lr, (float)x->beta1, (float)x->beta2, (float)x->eps, (float)x->weight_decay,
                        (float)(1 / (1 - std::pow(x->beta1, x->t))), (float)(1 / (1 - std::pow(x->beta2, x->t)))};
    ggml_tensor *adamw = ggml_new_tensor_1d(context, GGML_TYPE_F32, 7);
    adamw->data = settings;
    ggml_tensor *theta = wrap(context, x, x->params, x->param_strides);
    ggml_set_param(theta);
    ggml_cgraph *graph = ggml_new_graph_custom(context, 16, false);
    ggml_build_forward_expand(graph, ggml_opt_step_adamw(context, theta, wrap(context, x, x->grads, x->grad_strides),
                                                         wrap(context, x, x->m, nullptr),
                                                         wrap(context, x, x->v, nullptr), adamw));
    ggml_cplan plan = ggml_graph_plan(graph, 1, nullptr);
    const ggml_status status = ggml_graph_compute(graph, &plan);
    ggml_free(context);
    return status == GGML_STATUS_SUCCESS ? nullptr : ggml_status_to_string(status);
}

// ggml has four axes and no negative strides, and asserts that θ's rows are contiguous. Other views are copied here.
static const char *step_on_views(const ah_tensor *x) {
    bool fits = x->rank <= GGML_MAX_DIMS && (!x->rank || x->param_strides[x->rank - 1] == 1);
    for (int axis = 0; axis < x->rank; axis++) fits &= x->param_strides[axis] > 0 && x->grad_strides[axis] > 0;
    if (fits) return step(x);
    std::vector<float> params(x->size), grads(x->size);
    for (size_t i = 0; i < x->size; i++) {
        params[i] = ((float *)x->params)[ah_offset(x, x->param_strides, i)];
        grads[i] = ((float *)x->grads)[ah_offset(x, x->grad_strides, i)];
    }
    ah_tensor flat = *x;
    flat.rank = 0, flat.params = params.data(), flat.grads = grads.data();
    const char *refusal = step(&flat);
    for (size_t i = 0; i < x->size; i++) ((float *)x->params)[ah_offset(x, x->param_strides, i)] = params[i];
    return refusal;
}

int main(int count, char **) {
    strided = count > 1;
    ah_harness harness = ah_init("float32");
    harness.abilities = strided ? AH_SHAPES | AH_STRIDES : 0;
    harness.step = strided ? step_on_views : step;
    return ah_serve(&harness);
}
