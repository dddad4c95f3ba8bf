#include <cstdio>
#include <tiny_dnn/optimizers/optimizer.h>

int main() {
    tiny_dnn::adam adam;
    adam.alpha = 1;
    tiny_dnn::vec_t first{0}, second{0}, gradient{1};
    adam.update(gradient, first, false);
    adam.update(gradient, second, false);
    std::printf("%.3f %.3f\n", first[0], second[0]);
}
