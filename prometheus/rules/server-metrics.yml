# Made by `make generate` from scripts/server_metrics.py.
groups:
- name: rigscope-server-metrics
  rules:
  - record: server:rigscope_engine:info
    expr: |-
      topk by (instance) (1, (
        label_replace(group by (instance, model_name) ({__name__=~"vllm:num_requests_running|vllm_num_requests_running"}), "engine", "vLLM", "", "")
        or label_replace(group by (instance, model_name) ({__name__=~"sglang:num_running_reqs|sglang_num_running_reqs"}), "engine", "SGLang", "", "")
        or label_replace(group by (instance, model_name) ({__name__=~"sglang:num_requests_total|sglang_num_requests_total"}), "engine", "SGLang", "", "")
        or label_replace(group by (instance, model_name) ({__name__=~"llamacpp:requests_processing|llamacpp_requests_processing"}), "engine", "llama-server", "", "")
        or label_replace(group by (instance, model_name) (tgi_request_count), "engine", "TGI", "", "")
        or label_replace(group by (instance, model_name) (trtllm_num_requests_running), "engine", "TensorRT-LLM", "", "")
        or label_replace(group by (instance, model_name) (trtllm_request_success_total), "engine", "TensorRT-LLM", "", "")
      ))
  - record: server:rigscope_named_gpu:info
    expr: |-
      group by (instance, gpu) (
        label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(0|(0) ?- ?(0|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "0", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(1|(0) ?- ?(1|2|3|4|5|6|7|8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "1", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(2|(0|1) ?- ?(2|3|4|5|6|7|8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "2", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(3|(0|1|2) ?- ?(3|4|5|6|7|8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "3", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(4|(0|1|2|3) ?- ?(4|5|6|7|8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "4", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(5|(0|1|2|3|4) ?- ?(5|6|7|8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "5", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(6|(0|1|2|3|4|5) ?- ?(6|7|8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "6", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(7|(0|1|2|3|4|5|6) ?- ?(7|8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "7", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(8|(0|1|2|3|4|5|6|7) ?- ?(8|9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "8", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(9|(0|1|2|3|4|5|6|7|8) ?- ?(9|10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "9", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(10|(0|1|2|3|4|5|6|7|8|9) ?- ?(10|11|12|13|14|15))([^0-9].*)?"}, "gpu", "10", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(11|(0|1|2|3|4|5|6|7|8|9|10) ?- ?(11|12|13|14|15))([^0-9].*)?"}, "gpu", "11", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(12|(0|1|2|3|4|5|6|7|8|9|10|11) ?- ?(12|13|14|15))([^0-9].*)?"}, "gpu", "12", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(13|(0|1|2|3|4|5|6|7|8|9|10|11|12) ?- ?(13|14|15))([^0-9].*)?"}, "gpu", "13", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(14|(0|1|2|3|4|5|6|7|8|9|10|11|12|13) ?- ?(14|15))([^0-9].*)?"}, "gpu", "14", "", "")
        or label_replace(up{gpus=~"(?i)all|(.*[^0-9])?(15|(0|1|2|3|4|5|6|7|8|9|10|11|12|13|14) ?- ?(15))([^0-9].*)?"}, "gpu", "15", "", "")
      )
  - record: server:rigscope_output_tokens:rate2m
    expr: |-
      max by (instance) (
        sum by (job, instance) (rate({__name__=~"vllm:generation_tokens_total|vllm_generation_tokens_total"}[2m]))
        or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:realtime_tokens_total|sglang_realtime_tokens_total", mode="decode"}[2m]))) or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:generation_tokens_total|sglang_generation_tokens_total"}[2m])))
        or sum by (job, instance) (rate({__name__=~"llamacpp:tokens_predicted_total|llamacpp_tokens_predicted_total"}[2m]))
        or sum by (job, instance) (rate(tgi_request_generated_tokens_sum[2m]))
        or sum by (job, instance) (rate(trtllm_generation_tokens_total[2m]))
      )
  - record: server:rigscope_prompt_tokens:rate2m
    expr: |-
      max by (instance) (
        sum by (job, instance) (rate({__name__=~"vllm:prompt_tokens_total|vllm_prompt_tokens_total"}[2m]))
        or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:realtime_tokens_total|sglang_realtime_tokens_total", mode=~"prefill_compute|prefill_cache"}[2m]))) or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:prompt_tokens_total|sglang_prompt_tokens_total"}[2m])))
        or sum by (job, instance) (rate({__name__=~"llamacpp:prompt_tokens_total|llamacpp_prompt_tokens_total"}[2m])) + sum by (job, instance) (rate({__name__=~"llamacpp:prompt_tokens_cached_total|llamacpp_prompt_tokens_cached_total"}[2m])) or sum by (job, instance) (rate({__name__=~"llamacpp:prompt_tokens_total|llamacpp_prompt_tokens_total"}[2m]))
        or sum by (job, instance) (rate(tgi_request_input_length_sum[2m]))
        or sum by (job, instance) (rate(trtllm_prompt_tokens_total[2m]))
      )
  - record: server:rigscope_requests:rate2m
    expr: |-
      max by (instance) (
        sum by (job, instance) (rate({__name__=~"vllm:request_success_total|vllm_request_success_total"}[2m]))
        or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:num_requests_total|sglang_num_requests_total"}[2m])))
        or sum by (job, instance) (rate(tgi_request_success[2m]))
        or sum by (job, instance) (rate(trtllm_request_success_total[2m]))
      )
  - record: server:rigscope_requests_running:sum
    expr: |-
      max by (instance) (
        sum by (job, instance) ({__name__=~"vllm:num_requests_running|vllm_num_requests_running"})
        or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) ({__name__=~"sglang:num_running_reqs|sglang_num_running_reqs", priority=""}))
        or sum by (job, instance) ({__name__=~"llamacpp:requests_processing|llamacpp_requests_processing"})
        or sum by (job, instance) (tgi_batch_current_size)
        or sum by (job, instance) (trtllm_num_requests_running)
      )
  - record: server:rigscope_requests_waiting:sum
    expr: |-
      max by (instance) (
        sum by (job, instance) ({__name__=~"vllm:num_requests_waiting|vllm_num_requests_waiting"})
        or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) ({__name__=~"sglang:num_queue_reqs|sglang_num_queue_reqs", priority=""}))
        or sum by (job, instance) ({__name__=~"llamacpp:requests_deferred|llamacpp_requests_deferred"})
        or sum by (job, instance) (tgi_queue_size)
        or sum by (job, instance) (trtllm_num_requests_waiting)
      )
  - record: server:rigscope_kv_cache_used:ratio
    expr: |-
      max by (instance) (
        {__name__=~"vllm:kv_cache_usage_perc|vllm_kv_cache_usage_perc"} or {__name__=~"vllm:gpu_cache_usage_perc|vllm_gpu_cache_usage_perc"}
        or {__name__=~"sglang:token_usage|sglang_token_usage"}
        or trtllm_kv_cache_utilization
      )
  - record: server:rigscope_cache_hits:ratio
    expr: |-
      max by (instance) (
        (sum by (job, instance) (rate({__name__=~"vllm:prefix_cache_hits_total|vllm_prefix_cache_hits_total"}[2m])) or 0 * sum by (job, instance) (rate({__name__=~"vllm:prefix_cache_queries_total|vllm_prefix_cache_queries_total"}[2m]))) / (sum by (job, instance) (rate({__name__=~"vllm:prefix_cache_queries_total|vllm_prefix_cache_queries_total"}[2m])) > 0)
        or (sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:cached_tokens_total|sglang_cached_tokens_total"}[2m]))) or 0 * sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:prompt_tokens_total|sglang_prompt_tokens_total"}[2m])))) / (sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:prompt_tokens_total|sglang_prompt_tokens_total"}[2m]))) > 0)
        or sum by (job, instance) (rate({__name__=~"llamacpp:prompt_tokens_cached_total|llamacpp_prompt_tokens_cached_total"}[2m])) / (sum by (job, instance) (rate({__name__=~"llamacpp:prompt_tokens_total|llamacpp_prompt_tokens_total"}[2m])) + sum by (job, instance) (rate({__name__=~"llamacpp:prompt_tokens_cached_total|llamacpp_prompt_tokens_cached_total"}[2m])) > 0)
        or (sum by (job, instance) (rate(trtllm_prompt_cached_tokens_total[2m])) or 0 * sum by (job, instance) (rate(trtllm_prompt_tokens_total[2m]))) / (sum by (job, instance) (rate(trtllm_prompt_tokens_total[2m])) > 0)
      )
  - record: server:rigscope_preemptions:rate2m
    expr: |-
      max by (instance) (
        sum by (job, instance) (rate({__name__=~"vllm:num_preemptions_total|vllm_num_preemptions_total"}[2m]))
        or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:num_retracted_requests_total|sglang_num_retracted_requests_total"}[2m])))
      )
  - record: server:rigscope_ttft_seconds_bucket:rate2m
    expr: |-
      max by (instance, le) (
        sum by (job, instance, le) (rate({__name__=~"vllm:time_to_first_token_seconds_bucket|vllm_time_to_first_token_seconds_bucket"}[2m]))
        or sum by (job, instance, le) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:time_to_first_token_seconds_bucket|sglang_time_to_first_token_seconds_bucket"}[2m])))
        or sum by (job, instance, le) (rate(trtllm_time_to_first_token_seconds_bucket[2m]))
      )
  - record: server:rigscope_token_seconds_bucket:rate2m
    expr: |-
      max by (instance, le) (
        sum by (job, instance, le) (rate({__name__=~"vllm:inter_token_latency_seconds_bucket|vllm_inter_token_latency_seconds_bucket"}[2m]))
        or sum by (job, instance, le) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:inter_token_latency_seconds_bucket|sglang_inter_token_latency_seconds_bucket"}[2m])))
        or sum by (job, instance, le) (rate(tgi_request_mean_time_per_token_duration_bucket[2m]))
        or sum by (job, instance, le) (rate(trtllm_time_per_output_token_seconds_bucket[2m]))
      )
  - record: server:rigscope_queue_seconds_bucket:rate2m
    expr: |-
      max by (instance, le) (
        sum by (job, instance, le) (rate({__name__=~"vllm:request_queue_time_seconds_bucket|vllm_request_queue_time_seconds_bucket"}[2m]))
        or sum by (job, instance, le) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:queue_time_seconds_bucket|sglang_queue_time_seconds_bucket"}[2m])))
        or sum by (job, instance, le) (rate(tgi_request_queue_duration_bucket[2m]))
        or sum by (job, instance, le) (rate(trtllm_request_queue_time_seconds_bucket[2m]))
      )
  - record: server:rigscope_e2e_seconds_bucket:rate2m
    expr: |-
      max by (instance, le) (
        sum by (job, instance, le) (rate({__name__=~"vllm:e2e_request_latency_seconds_bucket|vllm_e2e_request_latency_seconds_bucket"}[2m]))
        or sum by (job, instance, le) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:e2e_request_latency_seconds_bucket|sglang_e2e_request_latency_seconds_bucket"}[2m])))
        or sum by (job, instance, le) (rate(tgi_request_duration_bucket[2m]))
        or sum by (job, instance, le) (rate(trtllm_e2e_request_latency_seconds_bucket[2m]))
      )
  - record: server:rigscope_token_seconds:mean
    expr: |-
      max by (instance) (
        sum by (job, instance) (rate({__name__=~"vllm:inter_token_latency_seconds_sum|vllm_inter_token_latency_seconds_sum"}[2m])) / (sum by (job, instance) (rate({__name__=~"vllm:inter_token_latency_seconds_count|vllm_inter_token_latency_seconds_count"}[2m])) > 0)
        or sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:inter_token_latency_seconds_sum|sglang_inter_token_latency_seconds_sum"}[2m]))) / (sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:inter_token_latency_seconds_count|sglang_inter_token_latency_seconds_count"}[2m]))) > 0)
        or sum by (job, instance) (rate(tgi_request_mean_time_per_token_duration_sum[2m])) / (sum by (job, instance) (rate(tgi_request_mean_time_per_token_duration_count[2m])) > 0)
        or sum by (job, instance) (rate(trtllm_time_per_output_token_seconds_sum[2m])) / (sum by (job, instance) (rate(trtllm_time_per_output_token_seconds_count[2m])) > 0)
        or sum by (job, instance) (rate({__name__=~"llamacpp:tokens_predicted_seconds_total|llamacpp_tokens_predicted_seconds_total"}[2m])) / (sum by (job, instance) (rate({__name__=~"llamacpp:tokens_predicted_total|llamacpp_tokens_predicted_total"}[2m])) > 0)
      )
  - record: server:rigscope_working:bool
    expr: |-
      max by (instance) (
        (sum by (job, instance) (rate({__name__=~"vllm:generation_tokens_total|vllm_generation_tokens_total"}[2m])) + sum by (job, instance) (rate({__name__=~"vllm:prompt_tokens_total|vllm_prompt_tokens_total"}[2m]))) > bool 0
        or (sum by (job, instance) (max without (tp_rank, pp_rank, moe_ep_rank) (rate({__name__=~"sglang:realtime_tokens_total|sglang_realtime_tokens_total"}[2m])))) > bool 0
        or (sum by (job, instance) (rate({__name__=~"llamacpp:n_decode_total|llamacpp_n_decode_total"}[2m]))) > bool 0
        or (sum by (job, instance) (rate(tgi_batch_inference_success[2m]))) > bool 0
        or (sum by (job, instance) (changes(trtllm_iteration_latency_seconds[2m]))) > bool 0
      )
