// Changes of layout and floating type. A blocked tensor is a strided one with its channel axis split in two.
#include "backends/cpu/support/threads.h"
#include "kernels/cpu/copy.h"
#include "kernels/cpu/parallel.h"

#include <kiln/ops/movement.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

int64_t blockOf(TensorShape const& shape) {
    return shape.layout == Layout::kBlocked16 ? 16 : shape.layout == Layout::kBlocked8 ? 8 : 1;
}

/// Where the elements of a tensor lie, blocked or not.
struct Addressing {
    explicit Addressing(TensorShape const& shape) : block(blockOf(shape)), strides(stridesOf(shape)) {
        int64_t step = block;
        for (int32_t axis = shape.rank - 1; block > 1 && axis >= 0; --axis) {
            strides[axis] = step;
            step *= axis == 1 ? divideUp(shape.dims[axis], block) : shape.dims[axis];
        }
    }

    int64_t offsetOfChannel(int64_t channel) const { return channel / block * strides[1] + channel % block; }

    int64_t block;
    /// That of axis 1 leads from one block to the next.
    Ints strides;
};

struct Piece {
    StridedCopy copy;
    int64_t fromByte;
    int64_t toByte;
};

/// One copy; or with a blocked tensor, one for each run of channels that has a single stride on both sides.
std::vector<Piece> planPieces(TensorShape const& from, TensorShape const& to) {
    Addressing const source(from);
    Addressing const target(to);
    Grid grid;
    for (int32_t axis = 0; axis < from.rank; ++axis) {
        grid.push_back({from.dims[axis], {source.strides[axis], target.strides[axis]}});
    }
    if (source.block == 1 && target.block == 1) {
        return {{StridedCopy(grid, from.type, to.type), 0, 0}};
    }
    int64_t const run = source.block == 8 || target.block == 8 ? 8 : 16;
    std::vector<Piece> pieces;
    for (int64_t channel = 0; channel < from.dims[1]; channel += run) {
        grid[1] = {std::min(run, from.dims[1] - channel), {source.offsetOfChannel(1), target.offsetOfChannel(1)}};
        pieces.push_back({StridedCopy(grid, from.type, to.type),
                          source.offsetOfChannel(channel) * static_cast<int64_t>(sizeOf(from.type)),
                          target.offsetOfChannel(channel) * static_cast<int64_t>(sizeOf(to.type))});
    }
    return pieces;
}

/// The size of a tensor whose last block has padding, else 0.
size_t bytesToClear(TensorShape const& shape) {
    if (blockOf(shape) == 1 || shape.dims[1] % blockOf(shape) == 0) {
        return 0;
    }
    return shape.dims[0] * roundUp(shape.dims[1], blockOf(shape)) * volume(shape, 2) * sizeOf(shape.type);
}

class ConvertTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        task.as<ops::Convert>();
        Proposal proposal = task.propose(Layout::kStrided);
        proposal.microseconds = task.estimate(0, task.inputs[0].type == task.outputs[0].type ? 0.7 : 0.1);
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            return [threads, pieces = planPieces(shapes.input(), shapes.output()),
                    cleared = bytesToClear(shapes.output())](Run run) {
                std::memset(run.out(), 0, cleared);
                for (Piece const& piece : pieces) {
                    piece.copy.run(run.in<char>() + piece.fromByte, run.out<char>() + piece.toByte, threads);
                }
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<ConvertTactic>("cpu.convert", kConvertOp, "cpu"); }

} // namespace kiln::cpu
