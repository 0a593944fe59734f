// An equation becomes matrix products of neighbouring operands, from left to right.
#include "core/lowering/layers.h"
#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

#include <kiln/ops/matmul.h>

#include <algorithm>

namespace kiln::lowering {

namespace {

/// A value with one label for each axis. The axes of an ellipsis get the characters from 1 up, counted from its end.
struct Labelled {
    Value value;
    std::string labels;

    Dim length(char label) const { return value.dim(static_cast<int64_t>(labels.find(label))); }
    Shape lengths(std::string const& wanted) const {
        Shape shape;
        for (char const label : wanted) {
            shape.push_back(length(label));
        }
        return shape;
    }
};

bool has(std::string const& labels, char label) { return labels.find(label) != std::string::npos; }

/// The labels that are among `others`, or else those that are not.
std::string filtered(std::string labels, std::string const& others, bool among) {
    std::erase_if(labels, [&](char label) { return has(others, label) != among; });
    return labels;
}

std::string ellipsisLabels(int64_t count) {
    std::string labels;
    for (; count > 0; --count) {
        labels += static_cast<char>(count);
    }
    return labels;
}

std::string labelsOf(std::string term, int64_t ellipsisRank) {
    size_t const dots = term.find("...");
    if (dots != std::string::npos) {
        term.erase(dots, 3);
    }
    if (!std::ranges::all_of(term, [](unsigned char letter) { return letter < 128 && std::isalpha(letter) != 0; })) {
        fail("the term '", term, "' of the equation holds something other than letters and one ellipsis");
    }
    return dots == std::string::npos ? term : term.insert(dots, ellipsisLabels(ellipsisRank));
}

Value arranged(Graph const& graph, Labelled const& operand, std::string const& order) {
    Ints axes;
    for (char const label : order) {
        axes.push_back(static_cast<int64_t>(operand.labels.find(label)));
    }
    return order == operand.labels ? operand.value : ops::transpose(graph, operand.value, axes);
}

Labelled takeDiagonals(Graph const& graph, Labelled operand) {
    for (int64_t axis = 0; axis < std::ssize(operand.labels); ++axis) {
        char const label = operand.labels[axis];
        size_t const twin = operand.labels.find(label, axis + 1);
        if (twin == std::string::npos) {
            continue;
        }
        Dim const length = operand.value.dim(axis);
        graph.require(isEqual(length, operand.value.dim(static_cast<int64_t>(twin))),
                      text("the axes labelled '", label, "' differ in length: ", operand.value.shape()));
        Value const square = moveAxis(graph, operand.value, static_cast<int64_t>(twin), axis + 1);
        operand.value = ops::slice(graph, mergeAxes(graph, square, axis, axis + 2), axis, 0, length, length + 1);
        operand.labels.erase(twin, 1);
        --axis;
    }
    return operand;
}

Labelled sumAllBut(Graph const& graph, Labelled const& operand, std::string const& kept) {
    Ints axes;
    for (char const label : filtered(operand.labels, kept, false)) {
        axes.push_back(static_cast<int64_t>(operand.labels.find(label)));
    }
    return {reduceAxes(graph, operand.value, ops::Reduction::kSum, axes, false), filtered(operand.labels, kept, true)};
}

Labelled contract(Graph const& graph, Labelled left, Labelled right, std::string const& kept) {
    // A summed axis of length 1 broadcasts, which is the same as summing each side alone.
    std::string needed = kept;
    for (char const label : filtered(left.labels, right.labels, true)) {
        if (left.length(label) != 1 && right.length(label) != 1) {
            needed += label;
        }
    }
    left = sumAllBut(graph, left, needed);
    right = sumAllBut(graph, right, needed);

    std::string const shared = filtered(left.labels, right.labels, true);
    std::string const batch = filtered(shared, kept, true);
    std::string const summed = filtered(shared, kept, false);
    std::string const rows = filtered(left.labels, shared, false);
    std::string const columns = filtered(right.labels, shared, false);
    for (char const label : summed) {
        graph.require(isEqual(left.length(label), right.length(label)),
                      text("a summed axis has the lengths ", left.length(label), " and ", right.length(label)));
    }
    auto const matrices = [&](Labelled const& operand, std::string const& first, std::string const& second) {
        return ops::reshape(
            graph, arranged(graph, operand, batch + first + second),
            joined(operand.lengths(batch), {volume(operand.lengths(first)), volume(operand.lengths(second))}));
    };
    Value const first = matrices(left, rows, summed);
    Value const second = matrices(right, summed, columns);
    Value const product = summed.empty() ? emit(graph, first * second) : ops::matmul(graph, first, second);
    Shape const shape =
        joined(part(product.shape(), 0, std::ssize(batch)), joined(left.lengths(rows), right.lengths(columns)));
    return {ops::reshape(graph, product, shape), batch + rows + columns};
}

std::string resultLabels(std::string const& equation, std::string const& all) {
    int64_t ellipsisRank = 0;
    while (has(all, static_cast<char>(ellipsisRank + 1))) {
        ++ellipsisRank;
    }
    size_t const arrow = equation.find("->");
    if (arrow == std::string::npos) {
        std::string once = all;
        std::erase_if(once, [&](char label) { return label <= kMaxRank || std::ranges::count(all, label) > 1; });
        std::ranges::sort(once);
        return ellipsisLabels(ellipsisRank) + once;
    }
    std::string result = labelsOf(equation.substr(arrow + 2), ellipsisRank);
    for (char const label : result) {
        if (!has(all, label) || std::ranges::count(result, label) > 1) {
            fail("the result's label '", label, "' must occur once there, and in an operand");
        }
    }
    return result;
}

} // namespace

Value einsum(Graph const& graph, std::string const& equation, Values const& operands) {
    std::string const compact = filtered(equation, " \t", false);
    std::string const terms = compact.substr(0, compact.find("->")) + ",";
    if (std::ranges::count(terms, ',') != std::ssize(operands)) {
        fail("the equation '", equation, "' does not have one term for each of its ", operands.size(), " operands");
    }
    std::vector<Labelled> labelled;
    std::string all;
    size_t start = 0;
    for (Value const operand : operands) {
        std::string const term = terms.substr(start, terms.find(',', start) - start);
        start += term.size() + 1;
        std::string const labels = labelsOf(term, operand.rank() - (std::ssize(term) - 3));
        if (std::ssize(labels) != operand.rank()) {
            fail("the term '", term, "' does not fit the shape ", operand.shape());
        }
        all += labels;
        labelled.push_back(takeDiagonals(graph, {operand, labels}));
    }

    std::string const result = resultLabels(compact, all);
    Labelled total = labelled[0];
    for (size_t index = 1; index < labelled.size(); ++index) {
        std::string kept = result;
        for (size_t later = index + 1; later < labelled.size(); ++later) {
            kept += labelled[later].labels;
        }
        total = contract(graph, total, labelled[index], kept);
    }
    return arranged(graph, sumAllBut(graph, total, result), result);
}

} // namespace kiln::lowering
