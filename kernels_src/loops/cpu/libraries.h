// Follows the standard headers that a kernel file includes, and adds what those usually bring.
#pragma once

#include <type_traits>
#include <utility>
