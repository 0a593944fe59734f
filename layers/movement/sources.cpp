// Ops with no input.
#include "layers/common/numbers.h"
#include "layers/common/rules.h"

#include <kiln/ops/movement.h>
#include <kiln/sdk/plugin.h>

#include <numbers>

namespace kiln::layers {
namespace {

void writeLiteral(ops::Literal const& literal, Shapes shapes, void* to) {
    Ints const elements = shapes.evaluate(literal.elements);
    store(elements.data(), std::ssize(elements), to, literal.type, 1);
}

class LiteralOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const literal = node.as<ops::Literal>();
        expectInputs(node, 0);
        expectChoice(literal.type, Type::kBool, "'type'");
        if (isFloat(literal.type)) {
            fail("its type must be an integer or bool, not ", literal.type);
        }
        Shape const shape = toShape(literal.shape);
        requireShape(result, shape);
        expectEntries(literal.elements.size(), volume(shape).value, "'elements'");
        DimRange const limits = limitsOf(literal.type);
        for (Dim const element : literal.type == Type::kInt64 ? Shape() : literal.elements) {
            result.require(minOf(isAtMost(limits.min, element), isAtMost(element, limits.max)), "the element ", element,
                           " does not fit in ", literal.type);
        }
        result.output(literal.type, shape);
        if (isSmall(shape)) {
            result.elements(literal.elements);
        }
    }

    void reference(Node node, Run run) const override { writeLiteral(node.as<ops::Literal>(), run, run.out()); }
};

/// Uploads once for each set of shapes, so that a run is one copy that the device can record.
class LiteralTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        task.as<ops::Literal>();
        Proposal proposal = task.propose(Layout::kLinear);
        // A device's own kernel needs no upload.
        proposal.microseconds *= 2;
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([literal = task.as<ops::Literal>()](Shapes shapes, Site site) -> Launcher {
            std::vector<char> bytes(bytesOf(shapes.output()));
            writeLiteral(literal, shapes, bytes.data());
            std::shared_ptr<void> const block = site.upload(bytes.data(), bytes.size());
            return [block, size = bytes.size()](Run run) {
                run.site().copy(run.out(), block.get(), size, Direction::kWithinDevice);
            };
        });
    }
};

class IotaOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        Shape const shape{node.as<ops::Iota>().length};
        expectInputs(node, 0);
        requireShape(result, shape);
        result.output(Type::kInt64, shape);
        if (isSmall(shape)) {
            result.elements(toShape(axisOrder(Layout::kLinear, shape[0].value)));
        }
    }

    void reference(Node /*node*/, Run run) const override {
        auto* const output = run.out<int64_t>();
        for (int64_t index = 0, count = volume(run.output()); index < count; ++index) {
            output[index] = index;
        }
    }
};

/// SplitMix64.
class Generator {
public:
    explicit Generator(uint64_t seed) : mState(seed) {}

    /// In [0, 1), and exact in float32.
    double uniform() {
        uint64_t bits = mState += 0x9e3779b97f4a7c15U;
        bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
        bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
        return std::ldexp(static_cast<double>((bits ^ (bits >> 31U)) >> 40U), -24);
    }

    /// By the Box-Muller transform.
    double normal() {
        double const radius = std::sqrt(-2 * std::log(1 - uniform()));
        return radius * std::cos(2 * std::numbers::pi * uniform());
    }

private:
    uint64_t mState;
};

class RandomOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        Shape const shape = node.as<ops::Random>().shape;
        expectInputs(node, 0);
        requireShape(result, shape);
        result.output(Type::kFloat32, shape);
    }

    void reference(Node node, Run run) const override {
        auto const random = node.as<ops::Random>();
        auto& generator = run.site().state<Generator>(("random:" + node.name()).c_str(), random.seed);
        std::generate_n(run.out<float>(), volume(run.output()),
                        [&] { return static_cast<float>(random.normal ? generator.normal() : generator.uniform()); });
    }
};

KILN_REGISTER(registry) {
    registry.addOp<LiteralOp>(ops::Literal::op());
    registry.addOp<IotaOp>(ops::Iota::op());
    registry.addOp<RandomOp>(ops::Random::op());
    registry.addTactic<LiteralTactic>("movement.literal", ops::Literal::op(), "*");
}

} // namespace
} // namespace kiln::layers
