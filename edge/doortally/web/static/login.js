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
