// A reshape after a transpose, as in a pixel shuffle, takes a copy. A convolution that reads the result would take a
// second one, to have its channels last. So the first copy puts them there.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/window.h>

#include <numeric>

namespace kiln::rewrites {
namespace {

Value withChannelsLast(Graph const& graph, Value image) {
    Ints order(image.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return ops::transpose(graph, image, order);
}

Value withChannelsSecond(Graph const& graph, Value image) {
    Ints order(image.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return ops::transpose(graph, image, order);
}

bool shuffleIntoChannelsLast(Node conv, Graph const& graph) {
    Value const image = conv.input();
    Node const reshape = soleSource<ops::Reshape>(image);
    if (!reshape || !source<ops::Transpose>(reshape.input())) {
        return false;
    }
    Value const pieces = reshape.input();
    if (pieces.rank() <= image.rank() || pieces.dim(0) != image.dim(0) || pieces.dim(1) != image.dim(1)) {
        return false;
    }
    Shape shape = image.shape();
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    return replace(graph, image,
                   withChannelsSecond(graph, ops::reshape(graph, withChannelsLast(graph, pieces), shape)));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<shuffleIntoChannelsLast>(registry, "shuffle-into-channels-last", ops::Conv::op(), Phase::kFinish);
}

} // namespace kiln::rewrites
