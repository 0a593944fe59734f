// A library for IPluginRegistry::loadLibrary, which offers a stock creator under another name.
#include <NvInferPlugin.h>

namespace {

using namespace nvinfer1;

class Renamed final : public IPluginCreator {
    static IPluginCreator& stock() { return *getPluginRegistry()->getPluginCreator("ROIAlign_TRT", "1"); }

    char const* getPluginName() const noexcept override { return "Renamed"; }
    char const* getPluginVersion() const noexcept override { return "2"; }
    PluginFieldCollection const* getFieldNames() noexcept override { return stock().getFieldNames(); }
    IPluginV2* createPlugin(char const* name, PluginFieldCollection const* fields) noexcept override {
        return stock().createPlugin(name, fields);
    }
    IPluginV2* deserializePlugin(char const* name, void const* data, size_t size) noexcept override {
        return stock().deserializePlugin(name, data, size);
    }
    void setPluginNamespace(char const* /*space*/) noexcept override {}
    char const* getPluginNamespace() const noexcept override { return "library"; }
};

} // namespace

extern "C" void setLoggerFinder(ILoggerFinder* finder) {
    finder->findLogger()->log(ILogger::Severity::kWARNING, "the library was loaded");
}

extern "C" IPluginCreator* const* getPluginCreators(int32_t& count) {
    static Renamed creator;
    static IPluginCreator* const creators[] = {&creator};
    count = 1;
    return creators;
}
