#pragma once

#include "adopt/request.h"

namespace mlbuild::adopt {

/// Keeps credentials out of the target, which goes into git. A passed variable that is a credential becomes a
/// secret, and so does one whose value is in the command, which then names it. Throws a usage error for a
/// credential in the command that no variable holds.
void declare_secrets(Request& request, const Variables& variables);

}  // namespace mlbuild::adopt
