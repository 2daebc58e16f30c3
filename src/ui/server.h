#pragma once

#include "ui/api.h"

namespace mlbuild::ui {

/// The secret part of the page's address. It lasts, so that bookmarks do, in a file that only the user can
/// read.
std::string token_for(const Workspace& workspace);

/// Serves the page until an interrupt. It calls `on_ready` with the address. Returns false if the port is
/// taken.
bool serve(Api& api, const std::string& token, int port,
           const std::function<void(const std::string&)>& on_ready);

/// Shows the address in the user's browser, if there is a desktop.
void open_in_browser(const std::string& address, const Workspace& workspace);

}  // namespace mlbuild::ui
