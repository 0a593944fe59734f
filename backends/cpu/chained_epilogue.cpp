#include "backends/cpu/chained_epilogue.h"

#include "backends/cpu/support/epilogue_parts.h"
#include "backends/cpu/support/gates.h"

namespace kiln::cpu {
namespace {

using enum Opcode;

/// The part of `program` that gives one of its instructions.
Program partGiving(Program const& program, int32_t number) {
    return restAfter({program.begin(), program.begin() + number + 1}, -1);
}

/// Zero points come as bytes that are cast.
Program withFloatConstants(Program program) {
    for (Instruction& instruction : program) {
        if (Instruction const source = program[instruction.operands[0]];
            instruction.opcode == kCast && instruction.type == Type::kFloat32 && source.opcode == kConstant &&
            isByte(source.type)) {
            instruction = {.opcode = kConstant, .type = Type::kFloat32, .real = static_cast<double>(source.integer)};
        }
    }
    return program;
}

} // namespace

bool ChainedEpilogue::accepts(Node node, Program const& program) {
    return node.inputCount() <= kMaxProgramInputs && CompiledProgram::accepts(program);
}

ChainedEpilogue::ChainedEpilogue(Node node, Program program, Layout layout)
    : mNode(node), mProgram(withFloatConstants(std::move(program))), mLayout(layout) {
    if (mProgram.empty()) {
        return;
    }
    auto const last = static_cast<int32_t>(mProgram.size() - 1);
    int32_t done = -1;
    if (std::ranges::count_if(mProgram, isSums) == 1) {
        done = static_cast<int32_t>(std::ranges::find_if(mProgram, isSums) - mProgram.begin());
        while (std::optional<int32_t> const next = mChain.length < kMaxLinks ? advance(done) : std::nullopt) {
            done = *next;
        }
    }
    if (done == last) {
        mChain.outputType = mProgram.back().type;
    } else {
        Program const rest = restAfter(mProgram, done);
        mChain.outputType = done < 0 ? Type::kFloat32 : mProgram[done].type;
        mRestSteps = rest.size();
        mRest.emplace(rest);
    }
}

std::optional<int32_t> ChainedEpilogue::advance(int32_t running) {
    if (std::optional<FoundGate> const found = gateAfter(mProgram, running); found && !mChain.gate) {
        mChain.gate = found->gate;
        mChain.gatePlace = mChain.length;
        return found->result;
    }
    std::optional<int32_t> const user = soleUser(mProgram, running);
    if (!user) {
        return {};
    }
    Instruction const& next = mProgram[*user];
    if (next.opcode != kCast || !isByte(next.type) || !isFloat(mProgram[running].type)) {
        return extend(next, running) ? user : std::nullopt;
    }
    if (*user + 1 == std::ssize(mProgram)) {
        mChain.zeroPoint = takeRounding();
        dropIdleBound(next.type);
        return user;
    }
    return requantize(*user);
}

/// Takes a last rounding off the chain, and gives the zero point that was added to it.
std::optional<int32_t> ChainedEpilogue::takeRounding() {
    size_t length = mChain.length;
    auto const endsIn = [&](LinkKind kind) {
        return length > mChain.gatePlace && mChain.links[length - 1].kind == kind;
    };
    float zeroPoint = 0;
    if (endsIn(LinkKind::kAdd) && (mOperands.empty() || mOperands.back().link + 1 != length)) {
        zeroPoint = mChain.links[--length].number;
    }
    if (!endsIn(LinkKind::kRound) || zeroPoint != std::trunc(zeroPoint) || std::abs(zeroPoint) > UINT8_MAX) {
        return {};
    }
    mChain.length = length - 1;
    return static_cast<int32_t>(zeroPoint);
}

/// The cast to bytes does the work of a ReLU that comes just before their lowest number.
void ChainedEpilogue::dropIdleBound(Type bytes) {
    if (mChain.zeroPoint && mChain.length > mChain.gatePlace) {
        Link const& last = mChain.links[mChain.length - 1];
        int32_t const lowest = (bytes == Type::kInt8 ? INT8_MIN : 0) - *mChain.zeroPoint;
        bool const hasOperand = !mOperands.empty() && mOperands.back().link + 1 == mChain.length;
        if (last.kind == LinkKind::kAtLeast && !hasOperand && last.number <= static_cast<float>(lowest)) {
            --mChain.length;
        }
    }
}

/// For a cast to bytes in the middle of the program, which must be cast back.
std::optional<int32_t> ChainedEpilogue::requantize(int32_t bytes) {
    std::optional<int32_t> const back = soleUser(mProgram, bytes);
    bool const isCastBack = back && mProgram[*back].opcode == kCast && mProgram[*back].type == Type::kFloat32;
    std::optional<int32_t> const zeroPoint = isCastBack ? takeRounding() : std::nullopt;
    if (!isCastBack || !zeroPoint) {
        return {};
    }
    auto const zero = static_cast<float>(*zeroPoint);
    mChain.links[mChain.length++] = {.kind = LinkKind::kRequantize, .zero = zero, .type = mProgram[bytes].type};
    if (std::optional<int32_t> const user = soleUser(mProgram, *back); user && mProgram[*user].opcode == kSubtract) {
        if (Instruction const& taken = mProgram[mProgram[*user].operands[1]];
            taken.opcode == kConstant && taken.real == zero) {
            return user;
        }
    }
    mChain.links[mChain.length++] = {LinkKind::kAdd, zero};
    return back;
}

bool ChainedEpilogue::extend(Instruction const& user, int32_t running) {
    Type const from = mProgram[running].type;
    bool const isLeft = user.operands[0] == running;
    int32_t const other = user.operands[isLeft ? 1 : 0];
    if (user.opcode == kCast) {
        bool const isBetween = user.type == (from == Type::kInt32 ? Type::kFloat32 : Type::kInt32);
        LinkKind const toInteger = isSums(mProgram[running]) ? LinkKind::kSumsToInteger : LinkKind::kToInteger;
        return isBetween && addLink(from == Type::kInt32 ? LinkKind::kToFloat : toInteger, -1);
    }
    if (from == Type::kInt32) {
        return user.opcode == kAdd
                   ? addLink(LinkKind::kAddInteger, other) || addTensor({LinkKind::kAddIntegerTensor}, other)
                   : user.opcode == kSubtract && isLeft && addLink(LinkKind::kSubtractInteger, other);
    }
    bool const isBound = mProgram[other].opcode == kConstant && !std::isnan(mProgram[other].real);
    switch (user.opcode) {
    case kAdd: return addLink(LinkKind::kAdd, other) || addScaledTensor(other);
    case kSubtract: return isLeft && addLink(LinkKind::kSubtract, other);
    case kMultiply: return addLink(LinkKind::kMultiply, other);
    case kDivide: return isLeft && addLink(LinkKind::kDivide, other);
    case kRelu: return addLink(LinkKind::kAtLeast, -1);
    case kMax: return isBound && addLink(LinkKind::kAtLeast, other);
    case kMin: return isBound && addLink(LinkKind::kAtMost, other);
    case kRound: return addLink(LinkKind::kRound, -1);
    default: return false;
    }
}

/// Without an operand, which is -1, the link's number is 0.
bool ChainedEpilogue::addLink(LinkKind kind, int32_t operand) {
    Link link{kind};
    if (operand >= 0 && mProgram[operand].opcode == kConstant && mProgram[operand].type == Type::kFloat32) {
        link.number = static_cast<float>(mProgram[operand].real);
    } else if (operand >= 0 && isSameInAllRows(operand)) {
        mOperands.push_back({mChain.length, CompiledProgram(partGiving(mProgram, operand)), mProgram[operand].type});
    } else if (operand >= 0) {
        return false;
    }
    mChain.links[mChain.length++] = link;
    return true;
}

/// Takes a float tensor, or bytes that are dequantized by constants.
bool ChainedEpilogue::addScaledTensor(int32_t operand) {
    Link link{LinkKind::kAddTensor, 1};
    auto const peel = [&](Opcode opcode, float& number) {
        Instruction const& outer = mProgram[operand];
        if (outer.opcode == opcode && mProgram[outer.operands[1]].opcode == kConstant) {
            number = static_cast<float>(mProgram[outer.operands[1]].real);
            operand = outer.operands[0];
        }
    };
    peel(kMultiply, link.number);
    peel(kSubtract, link.zero);
    operand = mProgram[operand].opcode == kCast ? mProgram[operand].operands[0] : operand;
    return (isByte(mProgram[operand].type) || mProgram[operand].type == Type::kFloat32) && addTensor(link, operand);
}

bool ChainedEpilogue::addTensor(Link link, int32_t operand) {
    Instruction const& read = mProgram[operand];
    if (read.opcode != kInput || isSums(read) || mNode.input(nodeInputOf(read)).shape() != mNode.output().shape()) {
        return false;
    }
    link.type = read.type;
    mTensors.push_back({mChain.length, nodeInputOf(read)});
    mChain.links[mChain.length++] = link;
    return true;
}

bool ChainedEpilogue::isSameInAllRows(int32_t number) const {
    return std::ranges::all_of(partGiving(mProgram, number), [&](Instruction const& instruction) {
        if (instruction.opcode != kInput || isSums(instruction)) {
            return instruction.opcode != kInput;
        }
        Value const operand = mNode.input(nodeInputOf(instruction));
        return operand.count() == 1 || isBias(operand, mNode.output(), mLayout);
    });
}

void ChainedEpilogue::complete(Task const& task, Proposal& proposal) const {
    for (size_t input = kOwnInputs; input < task.inputs.size(); ++input) {
        proposal.inputs[input] = anyStrides(task, input, mLayout);
    }
    for (TensorOperand const& tensor : mTensors) {
        proposal.inputs[tensor.input] = {task.input(tensor.input).type(), mLayout};
    }
    constexpr double kFlopsOfALink = 3;
    constexpr double kFlopsOfAStep = 8;
    double const flops =
        kFlopsOfALink * static_cast<double>(mChain.length) + kFlopsOfAStep * static_cast<double>(mRestSteps);
    proposal.microseconds +=
        flops * static_cast<double>(optimumOf(task.output().count())) / task.device->traits().flopsPerMicrosecond;
}

ChainedEpilogue::Configured::Configured(ChainedEpilogue const& epilogue, Shapes shapes, int64_t sumStride)
    : mEpilogue(&epilogue) {
    TensorShape const& output = shapes.output();
    Ints const order = axisOrder(epilogue.mLayout, output.rank);
    mColumns = output.dims[order.back()];
    TensorShape sums = output;
    sums.type = epilogue.mChain.outputType;
    sums.strides[order.back()] = 1;
    for (int64_t place = output.rank - 2, stride = sumStride; place >= 0; stride *= output.dims[order[place--]]) {
        sums.strides[order[place]] = stride;
    }
    std::vector<TensorShape> const inputs = inputShapes(shapes, kOwnInputs, epilogue.mNode.inputCount(), {sums});
    for (TensorShape const& input : inputs) {
        mPlanes.push_back({input.type, 0, broadcastStrides(input, output.rank)[order.back()]});
    }
    if (epilogue.mRest) {
        mRest.emplace(*epilogue.mRest, gridOver(output, epilogue.mLayout, inputs), typesOf(inputs, output));
    }
}

ByteResult ChainedEpilogue::Configured::resultOf(Run run, float* scratch) const {
    ByteResult result{mEpilogue->mChain, mRest ? &*mRest : nullptr, {{}, run.out()}, run.output().type};
    result.chain.output = mRest ? nullptr : run.out();
    result.chain.rowStride = mColumns;
    for (size_t input = 1; input < mPlanes.size(); ++input) {
        result.tensors.inputs[input] = run.in(input + kOwnInputs - 1);
    }
    for (TensorOperand const& tensor : mEpilogue->mTensors) {
        result.chain.links[tensor.link].operand = run.in(tensor.input);
    }
    std::array<Plane, kMaxProgramInputs + 1> planes{};
    std::ranges::copy(mPlanes, planes.begin());
    for (ColumnOperand const& operand : mEpilogue->mOperands) {
        planes[mPlanes.size()] = {operand.type, mColumns, 1};
        operand.program.run({result.tensors.inputs, scratch}, {planes.data(), mPlanes.size() + 1}, 1, mColumns);
        std::fill(scratch + mColumns, scratch + operandSize(), 1.0F);
        result.chain.links[operand.link].operand = scratch;
        scratch += operandSize();
    }
    return result;
}

} // namespace kiln::cpu
