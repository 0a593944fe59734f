#include "backends/cudnn/restage.h"

#include "kernels/cuda/embedded.h"

#include <numeric>

namespace kiln::cudnn {
namespace {

constexpr uint32_t kThreads = 256;

std::string deviceName(Type type) {
    return type == Type::kFloat32 ? "Float32" : type == Type::kFloat16 ? "Float16" : "BFloat16";
}

std::string constant(std::string const& name, int64_t value) {
    return text("constexpr int ", name, " = ", value, ";\n");
}

} // namespace

Restage::Restage(Task const& task, Form const& form)
    : mWidth(std::gcd(form.stagedChannels, static_cast<int64_t>(16 / sizeOf(form.to)))) {
    std::string source = text("#include \"prelude.cuh\"\nusing From = ", deviceName(form.from),
                              ";\nusing To = ", deviceName(form.to), ";\n");
    source += constant("kThreads", kThreads) + constant("kWidth", mWidth) + constant("kChannels", form.channels) +
              constant("kStagedChannels", form.stagedChannels);
    for (size_t axis = 0; axis < kMostAxes; ++axis) {
        source += constant(text("kFold", axis), axis < form.folds.size() ? form.folds[axis] : 1);
    }
    source += cuda::embeddedFiles().front().content;
    Checked checked;
    mFunction = checked(cuda::servicesOf(*task.device).compile(source.c_str(), "restage", task.code, checked));
}

Restage::Launch Restage::configure(TensorShape const& source, Ints const& padsBefore, Ints const& staged) const {
    Launch launch;
    launch.mFunction = mFunction;
    Launch::Arguments& arguments = launch.mArguments;
    arguments.batchStride = source.strides[0];
    arguments.channelStride = source.strides[1];
    for (size_t axis = 0; axis < padsBefore.size(); ++axis) {
        arguments.strides[axis] = source.strides[axis + 2];
        arguments.lengths[axis] = source.dims[axis + 2];
        arguments.padsBefore[axis] = padsBefore[axis];
        arguments.stagedLengths[axis] = staged[axis + 2];
    }
    arguments.packs = toInt(volume(toShape(staged))) / mWidth;
    if (arguments.packs > INT32_MAX) {
        fail("a tensor of shape ", staged, " is too large for cuDNN");
    }
    Checked checked;
    checked(mFunction->load(0, checked));
    return launch;
}

void Restage::Launch::operator()(void const* from, void* to, void* stream) const {
    Arguments arguments = mArguments;
    arguments.from = from;
    arguments.to = to;
    void const* const parameters[] = {&arguments};
    auto const blocks = static_cast<uint32_t>((arguments.packs + kThreads - 1) / kThreads);
    Checked checked;
    checked(mFunction->launch({{blocks, 1, 1}, kThreads, 0, {1, 1, 1}, true}, parameters, stream, checked));
}

} // namespace kiln::cudnn
