#include "by_hand.hpp"

namespace bench {

void mandelbrot_by_hand(int width, int height, int max_steps, int* steps) {
    const float pixel = 3.0F / static_cast<float>(width);
    for (int row = -(height / 2); row < height - height / 2; ++row) {
        for (int column = 0; column < width; ++column) {
            const float cx = static_cast<float>(column) * pixel - 2.2F;
            const float cy = static_cast<float>(row) * pixel;
            float x = cx;
            float y = cy;
            int step = 0;
            for (; step < max_steps && x * x + y * y < 4; ++step) {
                const float next_x = x * x - y * y + cx;
                y = 2 * x * y + cy;
                x = next_x;
            }
            *steps++ = step;
        }
    }
}

}  // namespace bench
