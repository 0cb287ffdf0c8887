// Plays a turn of an interview, or a sample of a speaker. `data-play` holds the sound's address.

import { $$, onClick, request } from "./page.js";

const player = new Audio();
let playing;

function markPlaying(address) {
  playing = address;
  for (const button of $$("[data-play]")) button.ariaPressed = String(button.dataset.play === address);
}

onClick("[data-play]", async ({ dataset: { play: address } }) => {
  player.pause();
  markPlaying(playing === address ? undefined : address);
  if (!playing) return;
  const response = await request(address);
  if (!response) return markPlaying();
  const sound = await response.blob();
  if (playing !== address) return;
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(sound);
  player.play().catch(() => playing === address && markPlaying());
});
player.addEventListener("ended", () => markPlaying());
