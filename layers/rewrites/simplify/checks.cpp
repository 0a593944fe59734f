// A check of constants or of sizes is settled while building: the build is refused, or the kernel is spared the check.
#include "layers/rewrites/support/checks.h"
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/checked.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/sampling.h>

namespace kiln::rewrites {
namespace {

bool dropCheck(Node node, Graph const& graph) {
    std::vector<Attribute> others(node.info()->attributes.begin(), node.info()->attributes.end());
    std::erase_if(others, asksForCheck);
    return !isPinned(node) && replace(graph, node.output(), graph.addNode(node.op(), others, node.inputs()).output());
}

/// The lengths that a checked node's indices meet in turn. Empty for any other node.
Shape indexedLengths(Node node) {
    auto const along = [&](auto const& schema) {
        return schema.checked ? Shape{node.input().dim(schema.axis)} : Shape();
    };
    auto const from = [&](int64_t first, bool checked) {
        Shape const shape = node.input().shape();
        return Shape(shape.begin() + first, shape.begin() + first + (checked ? toInt(node.input(1).dim(-1)) : 0));
    };
    if (node.is<ops::Gather>()) {
        return along(node.as<ops::Gather>());
    }
    if (node.is<ops::GatherElements>()) {
        return along(node.as<ops::GatherElements>());
    }
    if (node.is<ops::ScatterElements>()) {
        return along(node.as<ops::ScatterElements>());
    }
    if (node.is<ops::GatherNd>()) {
        return from(node.as<ops::GatherNd>().batchAxes, node.as<ops::GatherNd>().checked);
    }
    if (node.is<ops::ScatterNd>()) {
        return from(0, node.as<ops::ScatterNd>().checked);
    }
    return node.is<ops::RoiAlign>() && node.as<ops::RoiAlign>().checked ? Shape{node.input().dim(0)} : Shape();
}

bool checkIndices(Node node, Graph const& graph, Environment /*environment*/) {
    Shape const lengths = indexedLengths(node);
    bool const countsFromEnd = !node.is<ops::RoiAlign>();
    Value const indices = lengths.empty() ? Value() : node.input(countsFromEnd ? 1 : 2);
    if (!indices || !indices.isConstant()) {
        return false;
    }
    bool alwaysFit = true;
    for (size_t column = 0; column < lengths.size(); ++column) {
        DimRange const range = rangeOf(lengths[column]);
        for (int64_t at = static_cast<int64_t>(column), end = toInt(indices.count()); at < end;
             at += std::ssize(lengths)) {
            int64_t const index = indices.integer(at);
            int64_t const depth = index >= 0 ? index : countsFromEnd ? ~index : INT64_MAX;
            if (depth >= range.max && !mayNeverRun(graph)) {
                fail(ops::indexFault(index, range.max));
            }
            alwaysFit = alwaysFit && depth < range.min;
        }
    }
    return alwaysFit && dropCheck(node, graph);
}

/// False where only the run can tell.
bool settle(Node node, Graph const& graph, ops::CheckedPointwise const& schema) {
    FormulaBuilder builder;
    Formula const condition = builder.finish(builder.copy({schema.condition, node.inputs()}));
    if (!std::ranges::all_of(condition.inputs, [](Value input) { return input.isConstant() || input.hasElements(); })) {
        return false;
    }
    Value const holds = emit(graph, condition);
    Shape verdicts = holds.elements();
    if (!holds.hasElements()) {
        Value const constant = graph.evaluate(holds);
        if (!constant) {
            return false;
        }
        verdicts = {std::count(constant.data<char>(), constant.data<char>() + toInt(constant.count()), 0) == 0 ? 1 : 0};
    }
    if (mayNeverRun(graph) && std::ranges::count(verdicts, Dim(0)) > 0) {
        return false;
    }
    for (Dim const verdict : verdicts) {
        if (verdict == 0 && node.output().count() != 0) {
            fail(schema.fault);
        }
        graph.require(maxOf(verdict, isEqual(node.output().count(), 0)),
                      text("node '", node.name(), "': ", schema.fault));
    }
    return true;
}

bool checkCondition(Node node, Graph const& graph, Environment /*environment*/) {
    auto const schema = node.as<ops::CheckedPointwise>();
    return (!schema.checked || settle(node, graph, schema)) && !isPinned(node) &&
           replace(graph, node.output(), ops::pointwise(graph, schema.program, node.inputs()));
}

} // namespace

KILN_REGISTER(registry) {
    registry.addRewrite("check-constant-indices", "", Phase::kSimplify, checkIndices);
    registry.addRewrite("check-constant-operands", ops::CheckedPointwise::op(), Phase::kSimplify, checkCondition);
}

} // namespace kiln::rewrites
