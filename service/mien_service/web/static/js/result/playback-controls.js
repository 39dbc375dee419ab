// The player's controls: play or pause, the current time, and mute.

import { h, createIconButton, setIconAndLabel } from "../dom.js";
import { formatTime } from "../format.js";

export function createPlaybackControls(player) {
  const play = createIconButton("play", "Play", () => player.toggle(), ".primary.play");
  const sound = createIconButton("sound", "Mute", () => (player.video.muted = !player.video.muted));
  const currentTime = h("span");

  function update() {
    const { video } = player;
    play.disabled = sound.disabled = !video;
    setIconAndLabel(play, ...(video && !video.paused ? ["pause", "Pause"] : ["play", "Play"]));
    setIconAndLabel(sound, ...(video?.muted ? ["muted", "Unmute"] : ["sound", "Mute"]));
  }

  player.addEventListener("change", update);
  player.addEventListener("time", () => (currentTime.textContent = formatTime(player.time, 1)));
  update();
  return [
    play,
    h("span.clock", currentTime, h("span.muted", ` / ${formatTime(player.duration, 1)}`)),
    sound,
  ];
}
