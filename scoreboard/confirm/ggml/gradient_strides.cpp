#include <cstdio>
#include <ggml-cpu.h>
#include <ggml.h>

int main() {
    ggml_context *context = ggml_init({1 << 24, nullptr, false});
    auto zeros = [&] { return ggml_set_zero(ggml_new_tensor_2d(context, GGML_TYPE_F32, 2, 2)); };
    ggml_tensor *p = zeros(), *g = zeros(), *settings = ggml_new_tensor_1d(context, GGML_TYPE_F32, 7);
    const float grads[] = {1, 1, -1, -1}, values[] = {1, 0.9, 0.999, 1e-8, 0, 10, 1000};
    for (int i = 0; i < 4; i++) ggml_set_f32_1d(g, i, grads[i]);
    for (int i = 0; i < 7; i++) ggml_set_f32_1d(settings, i, values[i]);
    ggml_set_param(p);
    ggml_cgraph *graph = ggml_new_graph(context);
    // With ggml_cont around ggml_transpose, the result is right.
    ggml_tensor *step = ggml_opt_step_adamw(context, p, ggml_transpose(context, g), zeros(), zeros(), settings);
    ggml_build_forward_expand(graph, step);
    ggml_graph_compute_with_ctx(context, graph, 1);
    const float *theta = ggml_get_data_f32(p);
    std::printf("%.0f %.0f %.0f %.0f\n", theta[0], theta[1], theta[2], theta[3]);
}
