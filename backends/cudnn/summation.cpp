#include "backends/cudnn/summation.h"

#include <numeric>

namespace kiln::cudnn {

Type sumTypeOf(Type operands, Program const& epilogue) { return epilogue.empty() ? operands : Type::kFloat32; }

Summation::Summation(Task const& task, vendor::Variant const& variant, Type sumType, int64_t channels)
    : mEngines(task, variant), mWidth(std::gcd<int64_t>(channels, 4)) {
    if (Type const operands = task.outputs[0].type; operands != sumType) {
        mWiden.emplace(task, Restage::Form{operands, sumType, mWidth, mWidth, {}});
    }
}

Summation::Launch Summation::configure(Convolution convolution, Convolution optimum, Site site) const {
    if (!mWiden) {
        return Launch(mEngines.require(convolution, optimum, site));
    }
    Type const narrow = convolution.arithmetic.type;
    convolution.arithmetic = optimum.arithmetic = {Type::kFloat32, true};
    Launch launch(mEngines.require(convolution, optimum, site));
    auto const widen = [&](Ints const& dims, size_t& bytes) {
        int64_t const count = toInt(volume(toShape(dims)));
        bytes = vendor::workspaceFor(count, Type::kFloat32);
        return mWiden->configure(linearShape(narrow, Ints{count / mWidth, mWidth}), {}, {count / mWidth, mWidth});
    };
    launch.mWidenInput = widen(convolution.input, launch.mInputBytes);
    launch.mWidenWeights = widen(convolution.weights, launch.mWeightBytes);
    return launch;
}

void Summation::Launch::operator()(vendor::Addresses addresses, void* stream) const {
    if (mWidenInput) {
        auto* const input = static_cast<char*>(addresses.scratch);
        char* const weights = input + mInputBytes;
        (*mWidenInput)(std::exchange(addresses.input, input), input, stream);
        (*mWidenWeights)(std::exchange(addresses.weights, weights), weights, stream);
        addresses.scratch = weights + mWeightBytes;
    }
    mPlan.launch(addresses, stream);
}

} // namespace kiln::cudnn
