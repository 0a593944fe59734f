#include "backends/cpu/support/epilogue.h"

#include "backends/cpu/support/epilogue_parts.h"
#include "backends/cpu/support/gates.h"

namespace kiln::cpu {

bool Epilogue::accepts(Node node, Program const& program) {
    return fitsFloat32(node.input().type()) && fitsFloat32(node.output().type()) &&
           node.inputCount() <= kMaxProgramInputs && CompiledProgram::accepts(program);
}

Epilogue::Epilogue(Node node, Program const& program, Layout layout, Fusion fusion)
    : mLayout(layout), mInputCount(node.inputCount()), mRestProgram(program) {
    if (std::ranges::count_if(program, isSums) == 1) {
        auto done = static_cast<int32_t>(std::ranges::find_if(program, isSums) - program.begin());
        while (std::optional<int32_t> const user = soleUser(program, done)) {
            int32_t const* const operands = program[*user].operands;
            if (!absorb(node, program[*user], program[operands[operands[0] == done ? 1 : 0]], fusion)) {
                break;
            }
            done = *user;
        }
        if (std::optional<FoundGate> const found = gateAfter(program, done); found && fusion == Fusion::kActivation) {
            mGate = found->gate;
            done = found->result;
        }
        mRestProgram = restAfter(program, done);
    }
    if (!mRestProgram.empty() && !isSums(mRestProgram.back())) {
        mRest.emplace(mRestProgram);
    }
}

bool Epilogue::absorb(Node node, Instruction const& user, Instruction const& other, Fusion fusion) {
    if (user.opcode == Opcode::kAdd && other.opcode == Opcode::kInput && mLow == -INFINITY && mHigh == INFINITY) {
        Value const operand = node.input(nodeInputOf(other));
        if (!mBias && isBias(operand, node.output(), mLayout)) {
            mBias = nodeInputOf(other);
            return true;
        }
        if (!mResidual && fusion >= Fusion::kResidual && operand.shape() == node.output().shape() &&
            mBias != nodeInputOf(other)) {
            mResidual = nodeInputOf(other);
            return true;
        }
    }
    bool const isBound = other.opcode == Opcode::kConstant && other.type == Type::kFloat32 && !std::isnan(other.real);
    auto const bound = static_cast<float>(user.opcode == Opcode::kRelu ? 0 : other.real);
    if (fusion < Fusion::kActivation || (user.opcode != Opcode::kRelu && !isBound) || bound < mLow || bound > mHigh) {
        return false;
    }
    if (user.opcode == Opcode::kRelu || user.opcode == Opcode::kMax) {
        mLow = bound;
    } else if (user.opcode == Opcode::kMin) {
        mHigh = bound;
    } else {
        return false;
    }
    return true;
}

Proposal Epilogue::propose(Task const& task, double microseconds, std::string variant) const {
    Proposal proposal = proposeFloat32(task, mLayout, std::move(variant));
    proposal.inputs[1].layout = task.input(1).isConstant() ? Layout::kPacked : Layout::kLinear;
    for (size_t input = kOwnInputs; input < mInputCount; ++input) {
        if (input == mBias) {
            proposal.inputs[input].layout = Layout::kLinear;
        } else if (input != mResidual) {
            proposal.inputs[input] = anyStrides(task, input, mLayout);
        }
    }
    bool const restReadsResidual = std::ranges::any_of(mRestProgram, [&](Instruction const& instruction) {
        return instruction.opcode == Opcode::kInput && !isSums(instruction) && nodeInputOf(instruction) == mResidual;
    });
    if (mResidual && !restReadsResidual && std::ranges::count(task.self().inputs(), task.input(*mResidual)) == 1) {
        proposal.inPlaceInput = static_cast<int32_t>(*mResidual);
    }
    constexpr double kFlopsOfAStep = 8;
    double const restSteps = mRest ? static_cast<double>(mRestProgram.size() * optimumOf(task.output().count())) : 0;
    proposal.microseconds = microseconds + restSteps * kFlopsOfAStep / task.device->traits().flopsPerMicrosecond;
    return proposal;
}

Epilogue::Configured::Configured(Epilogue const& epilogue, Shapes shapes)
    : mEpilogue(&epilogue), mColumns(shapes.output().dims[axisOrder(epilogue.mLayout, shapes.output().rank).back()]) {
    if (epilogue.mRest) {
        std::vector<TensorShape> const inputs =
            inputShapes(shapes, kOwnInputs, epilogue.mInputCount, {shapes.output()});
        mRest.emplace(*epilogue.mRest, gridOver(shapes.output(), epilogue.mLayout, inputs),
                      typesOf(inputs, shapes.output()));
    }
}

Result Epilogue::Configured::resultOf(Run run) const {
    auto const operand = [&](std::optional<size_t> input) { return input ? run.in<float>(*input) : nullptr; };
    Result result{{run.out<float>(), mColumns, operand(mEpilogue->mBias), operand(mEpilogue->mResidual),
                   mEpilogue->mLow, mEpilogue->mHigh},
                  mEpilogue->mGate,
                  mRest ? &*mRest : nullptr,
                  {{run.out()}, run.out()}};
    for (size_t input = kOwnInputs; input < mEpilogue->mInputCount; ++input) {
        result.tensors.inputs[input - kOwnInputs + 1] = run.in(input);
    }
    return result;
}

void Epilogue::Configured::finishAll(Result const& result, int threads) const {
    if (mRest) {
        mRest->runAll(result.tensors, threads);
    }
}

} // namespace kiln::cpu
