// The five-point Laplacian with a repeated edge, as a careful programmer would write it for one
// core.
void edge_stencil(const float* restrict image, float* restrict out, long height, long width) {
    for (long y = 0; y < height; ++y, out += width) {
        const float* row = image + y * width;
        const float* above = y > 0 ? row - width : row;
        const float* below = y < height - 1 ? row + width : row;
        const long last = width - 1;
        out[0] = above[0] + below[0] + row[1] - 3 * row[0];
        for (long x = 1; x < last; ++x)
            out[x] = above[x] + below[x] + row[x - 1] + row[x + 1] - 4 * row[x];
        out[last] = above[last] + below[last] + row[last - 1] - 3 * row[last];
    }
}
