// The functions that Triton Inference Server looks for in a back end. docs/triton.md says how to set one up.
#include "tools/triton/instance.h"

namespace kiln::triton {

extern "C" {

KILN_EXPORT Failure* TRITONBACKEND_Initialize(BackendHandle* /*backend*/) noexcept {
    return failureOf(ErrorCode::kInternal, [] {
        uint32_t major = 0;
        get<uint32_t>(TRITONBACKEND_ApiVersion, &major);
        if (major != kMajorVersion) {
            fail("Kiln knows version ", kMajorVersion, " of Triton's interface, but this server has ", major);
        }
    });
}

KILN_EXPORT Failure* TRITONBACKEND_ModelInitialize(ModelHandle* model) noexcept {
    return failureOf(ErrorCode::kInvalidArgument, [&] { check(TRITONBACKEND_ModelSetState(model, new Model(model))); });
}

KILN_EXPORT Failure* TRITONBACKEND_ModelFinalize(ModelHandle* model) noexcept {
    return failureOf(ErrorCode::kInternal,
                     [&] { delete static_cast<Model*>(get<void*>(TRITONBACKEND_ModelState, model)); });
}

KILN_EXPORT Failure* TRITONBACKEND_ModelInstanceInitialize(InstanceHandle* instance) noexcept {
    return failureOf(ErrorCode::kInternal,
                     [&] { check(TRITONBACKEND_ModelInstanceSetState(instance, new Instance(instance))); });
}

KILN_EXPORT Failure* TRITONBACKEND_ModelInstanceFinalize(InstanceHandle* instance) noexcept {
    return failureOf(ErrorCode::kInternal,
                     [&] { delete static_cast<Instance*>(get<void*>(TRITONBACKEND_ModelInstanceState, instance)); });
}

KILN_EXPORT Failure* TRITONBACKEND_ModelInstanceExecute(InstanceHandle* instance, Request** requests,
                                                        uint32_t count) noexcept {
    return failureOf(ErrorCode::kInternal, [&] {
        static_cast<Instance*>(get<void*>(TRITONBACKEND_ModelInstanceState, instance))->execute({requests, count});
    });
}
}

} // namespace kiln::triton
