// One function for each command. They report a failure by throwing.
#pragma once

#include "tools/command/job.h"

namespace kiln::command {

void buildCommand(Job const& job);
void runCommand(Job const& job);
void benchCommand(Job const& job);
void verifyCommand(Job const& job);
void inspectCommand(Job const& job);
void pluginsCommand(Job const& job);
void newPluginCommand(Job const& job);
void checkPluginCommand(Job const& job);
void tensorRtRootCommand(Job const& job);
void tritonBackendsCommand(Job const& job);

} // namespace kiln::command
