import { $, ask } from "./page.js";

const form = document.querySelector("form");
form.onsubmit = async (event) => {
  event.preventDefault();
  $("error").textContent = "";
  try {
    await ask("login", { username: form.username.value.trim(), password: form.password.value });
    location.reload();
  } catch (error) {
    $("error").textContent = error.message;
    form.password.select();
  }
};

const ROLES = { admin: "to see and change everything", viewer: "only to look" };
const { users } = await ask("login").catch(() => ({ users: [] }));
$("hint").textContent = users.length ? `Log in as ${users.map((user) => `“${user}” ${ROLES[user]}`).join(", or as ")}.` : "";
