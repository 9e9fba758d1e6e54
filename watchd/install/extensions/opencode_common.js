/** Where this OpenCode keeps its sessions. Other channels' databases lie in the same folder. */
function databasePath() {
  const data = process.env.XDG_DATA_HOME || path.join(os.homedir(), ".local", "share");
  return path.resolve(data, "opencode", process.env.OPENCODE_DB || "opencode.db");
}
