// The chat page. Whatever the model or the server says goes into the page as text, never as markup.

const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));
let messages = [];
// Ends the reply that is being written, if there is one.
let writing = null;

function show(role, text) {
  const bubble = Object.assign(document.createElement("p"), { className: role, textContent: text });
  page.log.append(bubble);
  bubble.scrollIntoView({ block: "end" });
  return bubble;
}

function report(text, className = "") {
  Object.assign(page.status, { textContent: text, className });
}

function setWriting(controller) {
  writing = controller;
  page.send.hidden = Boolean(writing);
  page.stop.hidden = !writing;
}

async function* chunks(conversation, signal) {
  const response = await fetch("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(page.key.value && { Authorization: `Bearer ${page.key.value}` }) },
    body: JSON.stringify({
      messages: conversation,
      temperature: page.temperature.valueAsNumber,
      stream: true,
      stream_options: { include_usage: true },
    }),
    signal,
  });
  if (response.status === 401) page["key-label"].hidden = false;
  if (!response.ok) throw new Error((await response.json()).error.message);

  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const events = (unfinished + read.value).split("\n\n");
    unfinished = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("the reply broke off");
}

async function send(content) {
  // A new chat replaces the list, and a reply that it cuts short must not land in the new one.
  const conversation = messages;
  const [question, reply] = [show("user", content), show("assistant", "")];
  setWriting(new AbortController());
  report("");
  try {
    for await (const { model, choices, usage } of chunks([...conversation, { role: "user", content }], writing.signal)) {
      const follows = page.log.scrollHeight - page.log.scrollTop - page.log.clientHeight < 40;
      reply.append(choices[0]?.delta.content ?? "");
      if (follows) page.log.scrollTop = page.log.scrollHeight;
      page.model.textContent = model;
      if (usage) report(`${usage.prompt_tokens} tokens read, ${usage.completion_tokens} written`);
    }
  } catch (error) {
    if (error.name !== "AbortError") report(error.message, "failed");
  }
  setWriting(null);
  if (reply.textContent) {
    conversation.push({ role: "user", content }, { role: "assistant", content: reply.textContent });
  } else if (conversation === messages) {
    question.remove();
    reply.remove();
    page.message.value ||= content;
  }
}

page.form.addEventListener("submit", (event) => {
  event.preventDefault();
  const content = page.message.value.trim();
  if (writing || !content) return;
  page.message.value = "";
  send(content);
});

page.message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  page.form.requestSubmit();
});

page.stop.addEventListener("click", () => writing?.abort());

page.clear.addEventListener("click", () => {
  writing?.abort();
  messages = [];
  page.log.replaceChildren();
  report("");
  page.message.focus();
});
