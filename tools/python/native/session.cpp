#include "tools/python/native/session.h"

#include "tools/lib/driver/tensor_files/inputs.h"

#include <kiln/cuda.h>
#include <nanobind/stl/vector.h>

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

Array copyOf(Borrowed const& tensor, char const* name) {
    return Array::copyOf(typeOf(tensor, name), {tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()}, tensor.data());
}

Session::Session(VEngine const& engine) : mRunner(engine) {
    if (void* const services = engine.device()->queryInterface(cuda::kServicesId, 1)) {
        mGpu = static_cast<cuda::VServices*>(services)->properties()->ordinal;
    }
}

TensorView Session::viewOf(Borrowed const& tensor, size_t binding) const {
    char const* const name = mRunner.engine().binding(binding, 0)->name;
    bool const isOnHost = isInHostMemory(tensor);
    if (!isOnHost && tensor.device_id() != mGpu) {
        fail("'", name, "' is on GPU ", tensor.device_id(), ", but the engine runs on ",
             mGpu < 0 ? text("the back end '", mRunner.engine().backend(), "'") : text("GPU ", mGpu));
    }
    return {typeOf(tensor, name), const_cast<void*>(tensor.data()), Span<int64_t>(tensor.shape_ptr(), tensor.ndim()),
            isOnHost ? Place::kHost : Place::kDevice};
}

void Session::setInput(size_t binding, Borrowed const& tensor) {
    BindingInfo const& input = *mRunner.engine().binding(binding, 0);
    TensorView const view = viewOf(tensor, binding);
    if (view.type() == input.type) {
        mRunner.setInput(binding, view);
    } else if (view.place() == Place::kHost) {
        mRunner.copyInput(binding, driver::forInput(input.name, copyOf(tensor, input.name), input.type));
    } else {
        fail("input '", input.name, "' holds ", view.type(), ", but the model takes ", input.type,
             "; a tensor on the GPU is not converted");
    }
}

void Session::run(nb::list const& inputs, nb::callable const& allocate, std::optional<uintptr_t> stream) {
    size_t const inputCount = inputs.size();
    std::vector<Borrowed> tensors;
    tensors.reserve(mRunner.engine().bindingCount());
    for (nb::handle const input : inputs) {
        tensors.push_back(nb::isinstance<Held>(input) ? nb::cast<Held const&>(input).tensor
                                                      : nb::cast<Borrowed>(input, false));
    }
    std::vector<Ints> shapes;
    {
        nb::gil_scoped_release const unlocked;
        if (stream) {
            mRunner.useStream(reinterpret_cast<void*>(*stream));
        }
        for (size_t binding = 0; binding < inputCount; ++binding) {
            setInput(binding, tensors[binding]);
        }
        for (size_t binding = inputCount; binding < mRunner.engine().bindingCount(); ++binding) {
            shapes.push_back(mRunner.outputShape(binding).toInts());
        }
    }
    bool waits = !stream;
    auto const makeOutput = [&](size_t binding, Ints const& shape) {
        TensorView const view =
            viewOf(tensors.emplace_back(nb::cast<Borrowed>(allocate(binding, shape), false)), binding);
        waits = waits || view.place() == Place::kHost;
        return view;
    };
    // Those whose shape depends on data are made after the run.
    std::vector<size_t> late;
    for (size_t binding = inputCount; binding < mRunner.engine().bindingCount(); ++binding) {
        if (mRunner.engine().binding(binding, mRunner.profile())->dependsOnData) {
            mRunner.resetOutput(late.emplace_back(binding));
        } else {
            mRunner.setOutput(binding, makeOutput(binding, shapes[binding - inputCount]));
        }
    }
    nb::gil_scoped_release const unlocked;
    mRunner.enqueue();
    for (size_t const binding : late) {
        TensorView target;
        {
            nb::gil_scoped_acquire const locked;
            target = makeOutput(binding, mRunner.outputView(binding).shape().toInts());
        }
        mRunner.copyOutput(binding, target);
    }
    if (waits) {
        mRunner.synchronize();
    }
}

} // namespace kiln::python
