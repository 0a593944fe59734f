// The epilogue of an 8-bit product. As much of it as possible becomes a chain, whose operands are worked out for each
// column at the start of a run. The rest is a pointwise program.
#pragma once

#include "backends/cpu/support/tensors.h"
#include "kernels/cpu/byte_conv.h"

#include <optional>

namespace kiln::cpu {

class ChainedEpilogue {
public:
    /// The epilogue for one set of shapes.
    class Configured {
    public:
        Configured(ChainedEpilogue const& epilogue, Shapes shapes, int64_t sumStride);

        /// In floats.
        int64_t scratchSize() const { return std::ssize(mEpilogue->mOperands) * operandSize(); }
        ByteResult resultOf(Run run, float* scratch) const;

    private:
        int64_t operandSize() const { return roundUp(mColumns, kChainColumns) + kChainColumns; }

        ChainedEpilogue const* mEpilogue;
        int64_t mColumns;
        /// The program's inputs along the columns.
        std::vector<Plane> mPlanes;
        std::optional<ElementMap> mRest;
    };

    static bool accepts(Node node, Program const& program);

    /// `layout` is the output's; its innermost axis makes the columns.
    ChainedEpilogue(Node node, Program program, Layout layout);

    /// Gives the epilogue's operands their formats, and adds its time.
    void complete(Task const& task, Proposal& proposal) const;

private:
    /// A link's operand that is the same in all rows.
    struct ColumnOperand {
        size_t link;
        CompiledProgram program;
        Type type;
    };
    /// A link's operand that is an input of the node.
    struct TensorOperand {
        size_t link;
        size_t input;
    };

    /// Adds what follows the instruction `running` to the chain, and gives the instruction that has the result.
    std::optional<int32_t> advance(int32_t running);
    std::optional<int32_t> takeRounding();
    void dropIdleBound(Type bytes);
    std::optional<int32_t> requantize(int32_t bytes);
    bool extend(Instruction const& user, int32_t running);
    bool addLink(LinkKind kind, int32_t operand);
    bool addScaledTensor(int32_t operand);
    bool addTensor(Link link, int32_t operand);
    bool isSameInAllRows(int32_t number) const;

    Node mNode;
    Program mProgram;
    Layout mLayout;
    Chain mChain;
    std::vector<ColumnOperand> mOperands;
    std::vector<TensorOperand> mTensors;
    size_t mRestSteps = 0;
    std::optional<CompiledProgram> mRest;
};

} // namespace kiln::cpu
