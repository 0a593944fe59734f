// Float32 pointwise, matmul and 2-D convolution, and the copy that every device needs. They decline epilogues, which
// Kiln then runs as pointwise nodes. All else runs on the host.
#include "device.h"
#include "kernels.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

using namespace kiln;

namespace opencl {
namespace {

// These three are laid out as in kernels.cpp.
struct View {
    cl_long rank, dims[kMaxRank], strides[kMaxRank];
};
struct ProgramLine {
    cl_int opcode, first, second, input;
    cl_float number;
};
struct ConvWindow {
    cl_long groups, strides[2], dilations[2], pads[2];
};

/// `shape` with the rank of `result`, and with its lengths but for the last `ownAxes`.
View viewOf(TensorShape const& shape, TensorShape const& result, int ownAxes) {
    View view{result.rank, {}, {}};
    Ints const strides = broadcastStrides(shape, result.rank);
    std::copy(strides.begin(), strides.end(), view.strides);
    std::copy_n(result.dims, result.rank - ownAxes, view.dims);
    std::copy_n(shape.dims + shape.rank - ownAxes, ownAxes, view.dims + result.rank - ownAxes);
    return view;
}

template <typename Item>
DeviceBlock upload(Site site, std::vector<Item> const& items) {
    return site.upload(items.data(), items.size() * sizeof(Item));
}

/// A row of the table at the end of this file.
struct Recipe {
    char const* kernel;
    /// How many inputs the kernel has parameters for.
    size_t inputs;
    int ownAxes;
    bool (*accepts)(Task const& task);
    /// What the kernel needs to know of the node.
    DeviceBlock (*parameters)(Node node, Shapes shapes, Site site);
};

/// A kernel with the arguments that stay the same for one set of shapes.
class Launch {
public:
    Launch(Recipe const& recipe, Device& device, Node node, Shapes shapes, Site site)
        : mDevice(device), mKernel(device.createKernel(recipe.kernel)), mInputs(node.inputCount()),
          mCount(volume(shapes.output())), mParameters(recipe.parameters(node, shapes, site)) {
        std::vector<View> views{viewOf(shapes.output(), shapes.output(), 0)};
        for (size_t index = 0; index < mInputs; ++index) {
            views.push_back(viewOf(shapes.input(index), shapes.output(), recipe.ownAxes));
        }
        mViews = upload(site, views);
        check(clSetKernelArg(mKernel.get(), 0, sizeof mCount, &mCount), "clSetKernelArg");
        set(kViews, device.locate(mViews.get()));
        set(kParameters, mParameters != nullptr ? device.locate(mParameters.get()) : Place{});
        for (size_t index = 0; index < recipe.inputs; ++index) {
            set(kFirstInput + index, {});
        }
    }

    void operator()(Run run) const {
        set(kResult, mDevice.locate(run.out()));
        for (size_t index = 0; index < mInputs; ++index) {
            set(kFirstInput + index, volume(run.input(index)) > 0 ? mDevice.locate(run.in(index)) : Place{});
        }
        // One size of group for all shapes, as some drivers compile a kernel again for each.
        size_t const group = 64;
        size_t const items = (mCount + group - 1) / group * group;
        check(clEnqueueNDRangeKernel(static_cast<cl_command_queue>(run.stream()), mKernel.get(), 1, nullptr, &items,
                                     &group, 0, nullptr, nullptr),
              "clEnqueueNDRangeKernel");
    }

private:
    /// After the count, a kernel's arguments are these places.
    enum Slot : size_t { kViews, kParameters, kResult, kFirstInput };

    void set(size_t slot, Place place) const {
        check(clSetKernelArg(mKernel.get(), 1 + 2 * slot, sizeof(cl_mem), &place.buffer), "clSetKernelArg");
        check(clSetKernelArg(mKernel.get(), 2 + 2 * slot, sizeof place.offset, &place.offset), "clSetKernelArg");
    }

    Device const& mDevice;
    Handle<cl_kernel> mKernel;
    size_t mInputs;
    cl_long mCount;
    DeviceBlock mParameters;
    DeviceBlock mViews;
};

class RecipeTactic final : public Tactic {
public:
    explicit RecipeTactic(Recipe recipe) : mRecipe(recipe) {}

    Proposals offer(Task const& task) const override {
        bool const fits = task.inputs.size() <= mRecipe.inputs && mRecipe.accepts(task);
        return fits ? Proposals{task.propose(Layout::kStrided)} : Proposals{};
    }
    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([this, device = static_cast<Device*>(task.device),
                           node = task.self()](Shapes shapes, Site site) -> Launcher {
            return
                [launch = std::make_shared<Launch>(mRecipe, *device, node, shapes, site)](Run run) { (*launch)(run); };
        });
    }

private:
    Recipe mRecipe;
};

bool takesFloats(Task const& task) {
    return std::all_of(task.inputs.begin(), task.inputs.end(),
                       [](Port const& port) { return port.type == Type::kFloat32; });
}

bool acceptsCopy(Task const& task) { return task.inputs[0].type == task.outputs[0].type; }

DeviceBlock elementWidth(Node /*node*/, Shapes shapes, Site site) {
    return upload(site, std::vector{static_cast<cl_long>(sizeOf(shapes.input().type))});
}

bool acceptsPointwise(Task const& task) {
    Program const program = task.as<ops::Pointwise>().program;
    return takesFloats(task) && program.size() <= kMostInstructions &&
           std::all_of(program.begin(), program.end(), isSupported);
}

DeviceBlock lines(Node node, Shapes /*shapes*/, Site site) {
    std::vector<ProgramLine> all;
    for (Instruction const& line : node.as<ops::Pointwise>().program) {
        all.push_back({static_cast<cl_int>(line.opcode), line.operands[0], line.operands[1],
                       static_cast<cl_int>(line.integer), static_cast<cl_float>(line.real)});
    }
    all.push_back({-1, 0, 0, 0, 0});
    return upload(site, all);
}

bool acceptsMatMul(Task const& task) { return takesFloats(task) && task.as<ops::MatMul>().epilogue.empty(); }

DeviceBlock nothing(Node /*node*/, Shapes /*shapes*/, Site /*site*/) { return {}; }

bool acceptsConv(Task const& task) {
    return takesFloats(task) && task.as<ops::Conv>().epilogue.empty() && task.input().rank() == 4;
}

DeviceBlock window(Node node, Shapes shapes, Site site) {
    auto const conv = node.as<ops::Conv>();
    Ints const pads = shapes.evaluate(conv.padsBefore);
    return upload(site, std::vector<ConvWindow>{{conv.groups,
                                                 {conv.strides[0], conv.strides[1]},
                                                 {conv.dilations[0], conv.dilations[1]},
                                                 {pads[0], pads[1]}}});
}

} // namespace

KILN_REGISTER(registry) {
    auto const add = [&](char const* op, Recipe recipe) {
        registry.addTactic<RecipeTactic>(text("opencl.", op), op, "opencl", recipe);
    };
    add(kConvertOp, {"copy", 1, 0, acceptsCopy, elementWidth});
    add(ops::Pointwise::op(), {"pointwise", kMostInputs, 0, acceptsPointwise, lines});
    add(ops::MatMul::op(), {"matmul", 2, 2, acceptsMatMul, nothing});
    add(ops::Conv::op(), {"conv", 2, 4, acceptsConv, window});
}

} // namespace opencl
