// A profiler for NVTX_INJECTION64_PATH, which prints the ranges that it is told of.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t getTable) {
    NvtxFunctionTable slots = nullptr;
    unsigned count = 0;
    static_cast<NvtxExportTableCallbacks const*>(getTable(NVTX_ETID_CALLBACKS))
        ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &slots, &count);
    *slots[NVTX_CBID_CORE_RangePushA] =
        reinterpret_cast<NvtxFunctionPointer>(+[](char const* name) { return std::printf("push %s\n", name); });
    *slots[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(+[] { return std::printf("pop\n"); });
    return 1;
}
