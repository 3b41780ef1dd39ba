// Drives omk with pi's own client. Arguments: pi's package folder, and a script that starts omk.
import { pathToFileURL } from "node:url";

const [folder, cliPath] = process.argv.slice(2);
const { RpcClient } = await import(pathToFileURL(`${folder}/dist/index.js`));
const client = new RpcClient({ cliPath });
await client.start();
const events = await client.promptAndWait("write it");
await client.setSessionName("driven");
await client.setThinkingLevel("high");
const report = {
  events: [...new Set(events.map((event) => event.type))],
  answer: await client.getLastAssistantText(),
  shell: await client.bash("cat made.txt"),
  state: await client.getState(),
  stats: await client.getSessionStats(),
  fork: await client.fork((await client.getForkMessages())[0].entryId),
  left: await client.getMessages(),
};
await client.stop();
console.log(JSON.stringify(report));
