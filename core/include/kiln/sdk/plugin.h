// Everything for writing a plugin. One file has KILN_PLUGIN("name"); any file has KILN_REGISTER blocks:
//
//     KILN_REGISTER(registry) { registry.addOp<MyOp>("example.mine"); }
#pragma once

#include <kiln/abi/plugin.h>
#include <kiln/sdk/tactic.h>

namespace kiln {

class Registry {
public:
    explicit Registry(VRegistrar& registrar) : mRegistrar(&registrar) {}

    VRegistrar& raw() const { return *mRegistrar; }

    template <typename Implementation, typename... Arguments>
    void addOp(std::string const& name, Arguments&&... arguments) const {
        std::unique_ptr<Op> op(new Implementation(std::forward<Arguments>(arguments)...));
        mRegistrar->addOp(new detail::OpAdapter(name, std::move(op)));
    }
    void addRewrite(std::string const& name, std::string const& op, Phase phase, RewriteFunction function) const {
        mRegistrar->addRewrite(new detail::RewriteAdapter(name, op, phase, function));
    }
    template <typename Implementation, typename... Arguments>
    void addTactic(std::string const& name, std::string const& op, std::string const& device,
                   Arguments&&... arguments) const {
        std::unique_ptr<Tactic> tactic(new Implementation(std::forward<Arguments>(arguments)...));
        mRegistrar->addTactic(new detail::TacticAdapter(name, op, device, std::move(tactic)));
    }

private:
    VRegistrar* mRegistrar;
};

namespace detail {

/// A list of this shared object's KILN_REGISTER blocks. Hidden, so that plugins never share one.
struct __attribute__((visibility("hidden"))) Registration {
    void (*function)(Registry);
    Registration const* next;

    explicit Registration(void (*block)(Registry)) noexcept : function(block), next(first()) { first() = this; }

    static Registration const*& first() noexcept {
        static Registration const* head = nullptr;
        return head;
    }
    static bool runAll(VRegistrar& registrar, VErrorSink& error) noexcept {
        return guard(error, [&] {
            for (Registration const* block = first(); block != nullptr; block = block->next) {
                block->function(Registry(registrar));
            }
            return true;
        });
    }
};

} // namespace detail
} // namespace kiln

#define KILN_JOIN_TOKENS(left, right) left##right
#define KILN_JOIN(left, right) KILN_JOIN_TOKENS(left, right)
#define KILN_REGISTER_AS(function, parameter)                                                                          \
    static void function(::kiln::Registry);                                                                            \
    static ::kiln::detail::Registration const KILN_JOIN(function, Entry)(function);                                    \
    static void function(::kiln::Registry parameter) /* NOLINT(bugprone-macro-parentheses) */
#define KILN_REGISTER(parameter) KILN_REGISTER_AS(KILN_JOIN(kilnRegister, __COUNTER__), parameter)

#define KILN_PLUGIN(name)                                                                                              \
    extern "C" KILN_EXPORT ::kiln::PluginDescriptor const kilnPlugin = {sizeof(::kiln::PluginDescriptor),              \
                                                                        ::kiln::kAbiMajor, ::kiln::kAbiMinor, name,    \
                                                                        &::kiln::detail::Registration::runAll}
