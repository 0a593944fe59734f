#include "tools/python/native/session.h"

#include "tools/driver/inputs.h"

#include <kiln/cuda.h>
#include <nanobind/stl/vector.h>

#include <list>

namespace kiln::python {
namespace {

Type typeOf(Borrowed const& tensor, char const* name) {
    using enum nb::dlpack::dtype_code;
    // In the order of Type.
    constexpr nb::dlpack::dtype_code kCodes[kTypeCount] = {Float, Float, Bfloat, Float, Float8_E4M3FN,
                                                           Int,   UInt,  Int,    Int,   Bool};
    for (int index = 0; index < kTypeCount; ++index) {
        auto const type = static_cast<Type>(index);
        if (tensor.dtype().code == static_cast<uint8_t>(kCodes[index]) && tensor.itemsize() == sizeOf(type)) {
            return type;
        }
    }
    fail("input '", name, "' has an element type that Kiln lacks; convert it to the model's");
}

bool isInHostMemory(Borrowed const& tensor) {
    return tensor.device_type() == nb::device::cpu::value || tensor.device_type() == nb::device::cuda_host::value;
}

} // namespace

driver::Array copyOf(Borrowed const& tensor, char const* name) {
    return driver::Array::copyOf(typeOf(tensor, name), {tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()},
                                 tensor.data());
}

Session::Session(VEngine const& engine) : mEngine(engine), mRunner(engine), mIsHost(engine.device()->traits().isHost) {
    if (void* const services = engine.device()->queryInterface(cuda::kServicesId, 1)) {
        mGpu = static_cast<cuda::VServices*>(services)->properties()->ordinal;
    }
}

driver::TensorView Session::viewOf(Borrowed const& tensor, size_t binding) const {
    bool const isOnHost = isInHostMemory(tensor);
    if (!isOnHost && tensor.device_id() != mGpu) {
        fail("'", mEngine.binding(binding, 0)->name, "' is on GPU ", tensor.device_id(), ", but the engine runs on ",
             mGpu < 0 ? text("the back end '", mEngine.backend(), "'") : text("GPU ", mGpu));
    }
    return {{tensor.shape_ptr(), tensor.ndim()}, const_cast<void*>(tensor.data()), isOnHost == mIsHost};
}

void Session::bindInputs(std::vector<Borrowed> const& inputs) {
    std::list<driver::Array> converted;
    std::vector<driver::TensorView> views;
    for (size_t index = 0; index < inputs.size(); ++index) {
        BindingInfo const& input = *mEngine.binding(index, 0);
        driver::TensorView& view = views.emplace_back(viewOf(inputs[index], index));
        if (Type const type = typeOf(inputs[index], input.name); type != input.type) {
            if (!isInHostMemory(inputs[index])) {
                fail("input '", input.name, "' holds ", type, ", but the model takes ", input.type,
                     "; a tensor on the GPU is not converted");
            }
            converted.push_back(driver::forInput(input.name, copyOf(inputs[index], input.name), input.type));
            view.data = converted.back().bytes.data();
            view.isOnDevice = false; // So that it is copied before it goes.
        }
    }
    mRunner.bindInputs(views);
}

Borrowed Session::makeOutput(nb::callable const& allocate, size_t binding) const {
    return nb::cast<Borrowed>(allocate(binding, mRunner.shapeOf(binding)), false);
}

void Session::run(std::vector<Borrowed> const& inputs, nb::callable const& allocate, std::optional<uintptr_t> stream) {
    {
        nb::gil_scoped_release const unlocked;
        Checked checked;
        checked(!stream || mRunner.context().queue()->useStream(reinterpret_cast<void*>(*stream), checked));
        bindInputs(inputs);
    }
    // The outputs that the engine cannot write in place. Those whose shape depends on data are made after the run.
    std::map<size_t, Borrowed> copied;
    for (size_t binding = inputs.size(); binding < mEngine.bindingCount(); ++binding) {
        Borrowed output;
        driver::TensorView view;
        if (!mEngine.binding(binding, mRunner.profile())->dependsOnData) {
            output = makeOutput(allocate, binding);
            view = viewOf(output, binding);
        }
        bool const isInPlace = view.data != nullptr && view.isOnDevice && mRunner.isAligned(view);
        mRunner.bindOutput(binding, isInPlace ? view.data : nullptr);
        if (!isInPlace) {
            copied[binding] = std::move(output);
        }
    }
    nb::gil_scoped_release const unlocked;
    mRunner.enqueue();
    for (auto& [binding, output] : copied) {
        if (!output.is_valid()) {
            nb::gil_scoped_acquire const locked;
            output = makeOutput(allocate, binding);
        }
        mRunner.readOutput(binding, viewOf(output, binding));
    }
    if (!stream) {
        mRunner.synchronize();
    }
}

} // namespace kiln::python
