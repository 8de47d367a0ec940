// SPDX-License-Identifier: MIT
/*
 * Draws the same amount of work in every frame, as fast as it can, and reports how much time
 * passed at each frame rate. Memory does not grow with the length of the run.
 *
 * Usage: frames SECONDS PIXELS
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_S UINT64_C(1000000000)
#define TOP_FPS 1000 /* Faster frames are counted here. */

static struct {
	uint64_t frames, time_ns;
} at_fps[TOP_FPS + 1];

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* Volatile, so that no compiler drops or vectorises the work. */
static void draw(volatile uint32_t *screen, uint32_t pixels, uint32_t frame)
{
	for (uint32_t at = 0; at < pixels; at++) {
		uint32_t shade = (at + frame) * 2654435761u;

		screen[at] = (screen[at] >> 1 & 0x7f7f7f7f) + ((shade ^ shade >> 15) & 0x7f7f7f7f);
	}
}

int main(int argc, char **argv)
{
	uint64_t length_ns = argc == 3 ? strtoull(argv[1], NULL, 10) * NS_PER_S : 0;
	uint32_t pixels = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	uint64_t frames = 0, longest_ns = 0, start_ns, last_ns;
	uint32_t *screen;

	if (!length_ns || !pixels) {
		fputs("usage: frames SECONDS PIXELS\n", stderr);
		return 2;
	}
	screen = calloc(pixels, sizeof(*screen));
	if (!screen) {
		perror("frames");
		return 1;
	}
	draw(screen, pixels, 0); /* Takes the page faults. */

	fputs("begin\n", stderr);
	start_ns = last_ns = now_ns();
	while (last_ns - start_ns < length_ns) {
		draw(screen, pixels, ++frames);

		uint64_t frame_ns = now_ns() - last_ns;
		uint64_t fps = frame_ns > NS_PER_S / TOP_FPS ? NS_PER_S / frame_ns : TOP_FPS;

		at_fps[fps].frames++;
		at_fps[fps].time_ns += frame_ns;
		if (frame_ns > longest_ns)
			longest_ns = frame_ns;
		last_ns += frame_ns;
	}
	fputs("end\n", stderr);

	puts("fps frames time_ns");
	for (int fps = 0; fps <= TOP_FPS; fps++)
		if (at_fps[fps].frames)
			printf("%d %" PRIu64 " %" PRIu64 "\n", fps, at_fps[fps].frames,
			       at_fps[fps].time_ns);
	printf("frames: %" PRIu64 "\nelapsed_ns: %" PRIu64 "\nlongest_ns: %" PRIu64 "\n", frames,
	       last_ns - start_ns, longest_ns);
	free(screen);
	return 0;
}
