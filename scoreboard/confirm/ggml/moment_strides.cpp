#include <cstdio>
#include <ggml-cpu.h>
#include <ggml.h>

int main() {
    ggml_context *context = ggml_init({1 << 24, nullptr, false});
    auto eight = [&](float value) { return ggml_set_f32(ggml_new_tensor_1d(context, GGML_TYPE_F32, 8), value); };
    // A 2x2 view, whose rows start `row` elements apart.
    auto view = [&](ggml_tensor *of, int row) { return ggml_view_2d(context, of, 2, 2, row * sizeof(float), 0); };
    ggml_tensor *p = view(eight(0), 4), *m = eight(0), *settings = eight(0);
    const float values[] = {1, 0.9, 0.999, 1e-8, 0, 10, 1000};
    for (int i = 0; i < 7; i++) ggml_set_f32_1d(settings, i, values[i]);
    p->op = GGML_OP_NONE; // a parameter must be a leaf
    ggml_set_param(p);
    ggml_tensor *step = ggml_opt_step_adamw(context, p, view(eight(1), 2), view(m, 2), view(eight(0), 2),
                                            ggml_view_1d(context, settings, 7, 0));
    ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, step);
    ggml_graph_compute_with_ctx(context, graph, 1);
    for (int i = 0; i < 8; i++) std::printf("%.1f%c", ggml_get_f32_1d(m, i), i < 7 ? ' ' : '\n');
}
