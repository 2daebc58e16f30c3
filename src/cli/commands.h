#pragma once

#include <vector>

#include "cli/command.h"

namespace mlbuild::cli {

CommandSpec build_command();
CommandSpec add_command();
CommandSpec accept_command();
CommandSpec init_command();
CommandSpec targets_command();
CommandSpec graph_command();
CommandSpec rules_command();
CommandSpec doctor_command();
CommandSpec shell_command();
CommandSpec clean_command();
CommandSpec why_command();
CommandSpec lineage_command();
CommandSpec runs_command();
CommandSpec compare_command();
CommandSpec logs_command();
CommandSpec get_command();
CommandSpec model_serve_command();
CommandSpec sync_command();
CommandSpec tag_command();
CommandSpec note_command();
CommandSpec apply_command();
CommandSpec report_command();
CommandSpec ui_command();
CommandSpec path_command();
CommandSpec history_command();
CommandSpec gc_command();
CommandSpec fsck_command();
CommandSpec import_command();
CommandSpec completion_command();
CommandSpec manual_command();

CommandSpec data_command();
CommandSpec lock_command();
CommandSpec builds_command();
CommandSpec wait_command();
CommandSpec resume_command();
CommandSpec cancel_command();
CommandSpec model_command();
CommandSpec register_command();  ///< A subcommand of `model`.
CommandSpec reproduce_command();

/// Reads the command line, without the program's name, and does what it says. Returns the exit status.
int run_command_line(const Strings& words);

/// The hidden command that executors run on their machines.
int run_remote_side(const Strings& words);

/// In the order of the help. The first is the one that needs no name.
std::vector<CommandSpec> all_commands();

/// The command itself, or its subcommands under their full names, such as "model register".
std::vector<CommandSpec> runnable_forms(const CommandSpec& command);

/// The command's own options, and those that every command takes.
std::vector<Option> options_of(const CommandSpec& command);

}  // namespace mlbuild::cli
