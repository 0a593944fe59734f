// Common subexpressions: nodes with the same op, attributes and inputs become one.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

/// They keep the search linear in the size of the graph.
constexpr size_t kMaxCandidates = 256;
constexpr int64_t kMaxComparedElements = 4096;

bool isSameAttribute(Attribute const& left, Attribute const& right) {
    return std::strcmp(left.name, right.name) == 0 && left.kind == right.kind && own(left).bytes == own(right).bytes;
}

bool isDuplicate(Node left, Node right);

/// A constant, or what follows from lengths alone, as a range of positions and a reshape of it do.
bool standsAlone(Value value) {
    Node maker = value.producer();
    if (maker.is<ops::Reshape>()) {
        maker = maker.input().producer();
    }
    return value.isConstant() || (maker && maker.inputCount() == 0);
}

/// Values that stand alone are found through no shared input, so they are compared here.
bool isSameValue(Value left, Value right) {
    if (left == right) {
        return true;
    }
    if (left.type() != right.type() || left.shape() != right.shape()) {
        return false;
    }
    if (isFoldable(left) && isFoldable(right)) {
        int64_t const count = toInt(left.count());
        return count <= kMaxComparedElements &&
               std::memcmp(left.data(), right.data(), count * sizeOf(left.type())) == 0;
    }
    Node const maker = left.producer();
    return maker && standsAlone(left) && maker.outputCount() == 1 && right.producer() &&
           isDuplicate(maker, right.producer());
}

bool isDuplicate(Node left, Node right) {
    return std::strcmp(left.info()->op, right.info()->op) == 0 && isPure(left) && !isPinned(left) && !isPinned(right) &&
           std::ranges::equal(left.info()->inputs, right.info()->inputs, isSameValue) &&
           std::ranges::equal(left.info()->attributes, right.info()->attributes, isSameAttribute);
}

bool shareDuplicates(Node node, Graph const& graph) {
    Values const inputs = node.inputs();
    auto const shared = std::ranges::find_if_not(inputs, standsAlone);
    if (inputs.empty()) {
        return false;
    }
    Span<NodeInfo const*> const users = (shared == inputs.end() ? inputs[0] : *shared).info()->users;
    for (size_t index = 0; index < std::min(users.size(), kMaxCandidates); ++index) {
        if (Node const twin = users[index]; twin != node && isDuplicate(node, twin)) {
            for (size_t output = 0; output < node.outputCount(); ++output) {
                graph.replace(twin.output(output), node.output(output));
            }
            return true;
        }
    }
    return false;
}

} // namespace

KILN_REGISTER(registry) { addRewrite<shareDuplicates>(registry, "share-duplicates", "", Phase::kSimplify); }

} // namespace kiln::rewrites
