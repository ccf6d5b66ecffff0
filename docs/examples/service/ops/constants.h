#pragma once

constexpr float output_scale = 1;
